"""Load the bundled data. LICENSE.txt, beside this file, has its credit and terms."""

from pathlib import Path

import numpy as np
import pandas as pd

from bayesgenes.data.dataset import Dataset
from bayesgenes.data.symbols import with_symbol

FOLDER = Path(__file__).parent


def leukemia(symbols: bool = False) -> Dataset:
    """Load 79 patients with B-lineage acute lymphoblastic leukaemia, on 12,625 probe sets.

    The classes are ``BCR/ABL`` (37 patients with that fusion gene) and ``NEG`` (42 with no
    detected abnormality). Values are log2 intensities (RMA) from Affymetrix HG-U95Av2 arrays,
    rounded to three decimals. The probe sets 1636_g_at, 39730_at and 1635_at measure ABL1, so a
    sound method should find them.

    RMA normalised all the study's arrays together, without their labels, before they were
    published. No fold can undo that.

    The study is Chiaretti et al. (2004), Blood 103:2771. The data come from the Bioconductor
    package ALL by Xiaochun Li, under the Artistic License 2.0.

    Parameters
    ----------
    symbols : bool
        Whether gene symbols join the ids, as in "1636_g_at (ABL1)". They come from other
        Bioconductor packages under the same licence, and 7% of the probe sets have none.

    Returns
    -------
    Dataset
        ``X``, ``y``, and ``samples`` with each patient's stage, sex and age.

    Examples
    --------
    >>> print(leukemia().summary())
    79 samples × 12,625 genes
    Classes: BCR/ABL 37, NEG 42
    """
    samples = pd.read_csv(FOLDER / "leukemia_samples.tsv", sep="\t", dtype={"sample": str})
    samples = samples.set_index("sample")
    with np.load(FOLDER / "leukemia.npz") as stored:
        values = (stored["medians"] + stored["offsets"]) / 1000
        probes = pd.Index(stored["probes"].astype(str), name="gene")
    genes = pd.DataFrame()
    if symbols:
        known = pd.read_csv(FOLDER / "leukemia_symbols.tsv", sep="\t", index_col=0)["symbol"]
        labels = {id_: with_symbol(id_, symbol) for id_, symbol in known.items()}
        genes = pd.DataFrame({"id": probes, "symbol": known.reindex(probes)}).rename(labels)
        probes = genes.index
    X = pd.DataFrame(np.ascontiguousarray(values), samples.index, probes, copy=False)
    return Dataset(X, samples["class"].copy(), samples=samples, genes=genes)
