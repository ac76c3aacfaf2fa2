"""What a transform did to the values, and the unit that it left them in, in words."""

from typing import Any

from bayesgenes.data.transforms import LibrarySize, LogIntensity, QuantileNormalizer


def unit(transform: Any) -> str:
    """Name the values that a fitted transform gives, for an axis."""
    if isinstance(transform, LibrarySize):
        total = "million" if transform.total_ == 1e6 else f"{transform.total_:,.0f}"
        return f"log₂(1 + {'reads' if transform.counted_ else 'parts'} per {total})"
    if isinstance(transform, LogIntensity):
        return "log₂ intensity"
    if isinstance(transform, QuantileNormalizer):
        return "quantile-normalised value"
    return "value as given" if transform is None else "transformed value"


def done_by(transform: Any) -> str:
    """Finish the sentence "The values are ..."."""
    if isinstance(transform, LibrarySize):
        genes = transform.reference_genes
        by = "the most abundant genes" if genes is None else ", ".join(map(str, genes))
        return f"scaled to a common library size (by median ratios over {by}) and logged to base 2"
    if isinstance(transform, LogIntensity):
        return (
            "scaled to a common brightness and " * transform.normalize
            + "put on a generalised log₂ scale that allows for background noise"
            + ", with zeros taken as missing" * transform.zeros_missing
        )
    if isinstance(transform, QuantileNormalizer):
        return "quantile-normalised"
    return f"passed through a custom transform ({type(transform).__name__})"
