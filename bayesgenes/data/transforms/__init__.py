"""Transformers that put raw values on a scale where Gaussian models make sense."""

from bayesgenes.data.transforms.base import Transform
from bayesgenes.data.transforms.choice import choose_transform
from bayesgenes.data.transforms.intensity import LogIntensity
from bayesgenes.data.transforms.library_size import LibrarySize
from bayesgenes.data.transforms.quantile import QuantileNormalizer
from bayesgenes.data.transforms.storage import from_dict, to_dict

__all__ = [
    "LibrarySize",
    "LogIntensity",
    "QuantileNormalizer",
    "Transform",
    "choose_transform",
    "from_dict",
    "to_dict",
]
