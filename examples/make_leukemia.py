"""Make the bundled leukaemia data from the R package ALL. It needs Rscript on the path.

    apt-get download r-bioc-all && dpkg -x r-bioc-all_*.deb all
    python examples/make_leukemia.py all/usr/lib/R/site-library/ALL/data/ALL.rda bayesgenes/datasets

The bundled files were made from Debian's r-bioc-all 1.40.0-1.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

COLUMNS = {"mol.biol": "class", "BT": "stage", "sex": "sex", "age": "age"}
# Reading the slots as attributes needs base R only, not Bioconductor.
EXPORT = (
    "paths <- commandArgs(TRUE); load(paths[1]); "
    "write.csv(attr(ALL, 'assayData')$exprs, paths[2]); "
    "write.csv(attr(attr(ALL, 'phenoData'), 'data'), paths[3])"
)


def read_expression_set(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the values (samples in rows) and the sample sheet."""
    with tempfile.TemporaryDirectory() as folder:
        values, sheet = Path(folder, "values.csv"), Path(folder, "sheet.csv")
        subprocess.run(["Rscript", "-e", EXPORT, path, values, sheet], check=True)
        return (
            pd.read_csv(values, index_col=0).T,
            pd.read_csv(sheet, dtype=str).set_index("Unnamed: 0"),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description="Make the bundled leukaemia data.")
    parser.add_argument("rda", type=Path, help="ALL.rda")
    parser.add_argument("folder", type=Path, help="where to write")
    arguments = parser.parse_args()

    X, sheet = read_expression_set(arguments.rda)
    keep = sheet["BT"].str.startswith("B") & sheet["mol.biol"].isin(["BCR/ABL", "NEG"])
    sheet = sheet.loc[keep, list(COLUMNS)].rename(columns=COLUMNS)
    sheet.to_csv(arguments.folder / "leukemia_samples.tsv", sep="\t", index_label="sample")

    # Thousandths of a log2 unit are a hundred times finer than the quietest probe's spread.
    # Stored as offsets from each probe's median they compress to under 2 MB.
    thousandths = np.rint(X.loc[sheet.index].to_numpy() * 1000).astype("<i2")
    medians = np.median(thousandths, axis=0).astype("<i2")
    np.savez_compressed(
        arguments.folder / "leukemia.npz",
        probes=X.columns.to_numpy().astype("S"),
        medians=medians,
        offsets=thousandths - medians,
    )


if __name__ == "__main__":
    main()
