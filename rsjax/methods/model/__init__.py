"""Methods that refit a sampling distribution."""

from rsjax.methods.model.cross_entropy import CrossEntropy

__all__ = ["CrossEntropy"]
