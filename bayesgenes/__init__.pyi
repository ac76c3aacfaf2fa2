from . import datasets as datasets
from . import robustness as robustness
from .classifiers.naive_bayes import NaiveBayes as NaiveBayes
from .classifiers.selector import GeneSelector as GeneSelector
from .data.dataset import Dataset as Dataset
from .data.simulation import simulate as simulate
from .models.gaussian import Gaussian as Gaussian
from .models.per_class_variance import PerClassVariance as PerClassVariance
from .models.plug_ins import MeanSD as MeanSD
from .models.plug_ins import plug_in as plug_in
from .models.protocol import Fit as Fit
from .models.protocol import Model as Model
from .models.robust_estimates import Huber as Huber
from .models.robust_estimates import MedianMAD as MedianMAD
from .models.robust_estimates import Trimmed as Trimmed
from .models.variance_prior import VariancePrior as VariancePrior
from .outliers.thompson import Thompson as Thompson
from .outliers.thresholds import thompson_threshold as thompson_threshold
from .scores.protocol import Objective as Objective
from .scores.protocol import Scoring as Scoring
from .search.protocol import Found as Found
from .selection.gene_scores import score_genes as score_genes
from .training import Training as Training

__version__: str
