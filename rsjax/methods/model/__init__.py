"""Methods that refit a sampling distribution."""
