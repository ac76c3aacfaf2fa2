from .checks import PredictiveChecks as PredictiveChecks
from .comparison import LikelihoodComparison as LikelihoodComparison
from .comparison import compare as compare
from .marginal import MarginalLikelihoods as MarginalLikelihoods
from .sensitivity import Sensitivity as Sensitivity
