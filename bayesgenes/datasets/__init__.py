"""Real data that comes with the package."""

from bayesgenes.datasets.bundled import leukemia

__all__ = ["leukemia"]
