"""Methods that refit a sampling distribution."""

from rsjax.methods.model.cmaes import CMAES
from rsjax.methods.model.cross_entropy import CrossEntropy
from rsjax.methods.model.letters import MIMIC, PBIL, UMDA
from rsjax.methods.model.mras import MRAS
from rsjax.methods.model.score_gradient import ScoreGradientSearch

__all__ = ["CMAES", "MIMIC", "MRAS", "PBIL", "UMDA", "CrossEntropy", "ScoreGradientSearch"]
