"""Compare ways of coping with outliers: likelihoods fitted with PyMC, and robust estimators."""

import lazy_loader

# The names are listed in __init__.pyi, so that PyMC is imported only by the calls that need it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
