"""Find the few genes that tell classes of samples apart, and how far to trust them."""

import lazy_loader

from bayesgenes._helpers import supplied as _supplied

__version__ = "0.1.0"

# The public names are listed in __init__.pyi and imported on first use, to keep start-up quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# This score holds a classifier, which the layer of scores cannot know.
_supplied.SCORINGS["projection"] = lambda: __getattr__("Projection")()
