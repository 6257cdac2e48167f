"""Evaluation, counting, stopping and results, once for every method."""
