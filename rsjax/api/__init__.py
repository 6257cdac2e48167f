"""What users call: it checks the arguments, picks defaults, and calls the engine."""
