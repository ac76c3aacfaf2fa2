"""Make the gene symbols of the bundled leukaemia data. It needs Rscript on the path.

    apt-get download r-bioc-annotate r-bioc-annotationdbi r-bioc-org.hs.eg.db
    for package in r-bioc-*.deb; do dpkg -x "$package" all; done
    python examples/make_leukemia_symbols.py all/usr/lib/R/site-library bayesgenes/datasets

The licence beside the bundled file gives the versions that it was made from.
"""

import argparse
import io
import sqlite3
import subprocess
from pathlib import Path

import pandas as pd

EXPORT = "load(commandArgs(TRUE)); write.csv(unlist(as.list(hgu95All)))"


def symbols(library: Path) -> pd.Series:
    """Go from a probe set to its gene by two routes. One that reaches two genes gets no symbol."""
    by_accession = pd.read_csv(
        library / "AnnotationDbi/extdata/hgu95av2_ID", sep="\t", names=["probe", "key"]
    )
    exported = subprocess.check_output(
        ["Rscript", "-e", EXPORT, library / "annotate/data/hgu95All.rda"]
    )
    by_gene_id = pd.read_csv(io.BytesIO(exported), dtype=str, header=0, names=["probe", "key"])
    known = pd.read_sql(
        "SELECT accession AS key, symbol FROM accessions JOIN gene_info USING (_id) "
        "UNION SELECT gene_id, symbol FROM genes JOIN gene_info USING (_id)",
        sqlite3.connect(library / "org.Hs.eg.db/extdata/org.Hs.eg.sqlite"),
    )
    pairs = pd.concat([by_accession, by_gene_id]).dropna().merge(known)[["probe", "symbol"]]
    pairs = pairs[pairs["probe"].isin(by_accession["probe"])].drop_duplicates()
    return pairs.drop_duplicates("probe", keep=False).set_index("probe")["symbol"].sort_index()


def main() -> None:
    parser = argparse.ArgumentParser(description="Make the leukaemia data's gene symbols.")
    parser.add_argument("library", type=Path, help="the folder that holds the three R packages")
    parser.add_argument("folder", type=Path, help="where to write")
    arguments = parser.parse_args()
    symbols(arguments.library).to_csv(arguments.folder / "leukemia_symbols.tsv", sep="\t")


if __name__ == "__main__":
    main()
