"""Choose a transform from the values alone."""

from typing import Any

import numpy as np

from bayesgenes.data.matrix import check_matrix
from bayesgenes.data.scale import Kind, kind_of
from bayesgenes.data.transforms.base import Transform
from bayesgenes.data.transforms.intensity import LogIntensity
from bayesgenes.data.transforms.library_size import LibrarySize

# Among fewer genes than this, the markers themselves would set each sample's brightness.
_GENES_TO_NORMALIZE = 50
# Libraries of single cells hold thousands of reads, where those of tissues hold millions.
_READS_OF_A_CELL = 30_000
_DENSITY_OF_CELLS = 0.2


def choose_transform(X: Any) -> tuple[Transform | None, str]:
    """Say which transformer the values need, and why. Labels play no part.

    Counts, estimated counts and TPM get ``LibrarySize``, and intensities ``LogIntensity``. The rest
    is left alone. This is a judgement from the look of all the values: if you know their scale,
    choose for yourself.

    Parameters
    ----------
    X : DataFrame, array or sparse matrix of shape (n_samples, n_genes)

    Returns
    -------
    transform : Transform or None
        Not yet fitted, so that it can be fitted inside each fold.
    reason : str
        One sentence, for a report.

    Examples
    --------
    >>> choose_transform([[0, 12, 3400], [1, 9, 2100]])[0]
    LibrarySize()
    >>> choose_transform([[7.1, 9.3], [6.8, 9.9]])[0] is None
    True
    """
    values, genes, samples = check_matrix(X)
    kind = kind_of(values, genes)
    look = f"The values look like {kind.value}"
    if kind in (Kind.LOGS, Kind.OTHER):
        return None, f"{look}, so they are used as they are."
    if kind in (Kind.INTENSITIES, Kind.GAPPED_INTENSITIES):
        normalize = len(genes) >= _GENES_TO_NORMALIZE
        return LogIntensity(normalize=normalize, zeros_missing=kind is Kind.GAPPED_INTENSITIES), (
            f"{look}, so they are {'scaled to a common brightness and ' * normalize}put on a log2 "
            "scale that allows for background noise."
        )
    sized = "so they are brought to a common library size and put on a log2 scale."
    is_sparse = (values > 0).sum() < _DENSITY_OF_CELLS * len(samples) * len(genes)
    if is_sparse and np.median(np.asarray(values.sum(axis=1))) < _READS_OF_A_CELL:
        return LibrarySize(total=1e4), f"{look} from single cells, {sized}"
    return LibrarySize(), f"{look}, {sized}"
