"""Set the rankings under real designs beside limma's, edgeR's and DESeq2's.

    python examples/benchmarks/designs.py DATA

DATA has a folder `sets`, as for panel.py. It needs Rscript with those three packages.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import pandas as pd

import bayesgenes as bg

STUDIES = [
    ("chiaretti_bcrabl", "gaussian", {"covariates": ["age", "sex"]}),
    ("bladder", "gaussian", {"batches": "batch"}),
    ("bottomly", "counts", {"batches": "batch"}),
    ("cervical_mirna", "counts", {"groups": "patient"}),
]
PEERS = """
files <- commandArgs(TRUE)
X <- as.matrix(read.csv(files[1], row.names = 1))
sheet <- read.csv(files[2], row.names = 1, stringsAsFactors = TRUE)
design <- model.matrix(~ ., sheet)
tested <- grep("^class", colnames(design))
peers <- if (files[4] == "gaussian") list(
  limma = function() limma::topTable(
    limma::eBayes(limma::lmFit(X, design)), tested, Inf, sort.by = "none")$P.Value
) else list(
  edgeR = function() {
    d <- edgeR::estimateDisp(edgeR::calcNormFactors(edgeR::DGEList(X)), design)
    edgeR::glmLRT(edgeR::glmFit(d, design), tested)$table$PValue
  },
  DESeq2 = function() DESeq2::results(DESeq2::DESeq(
    DESeq2::DESeqDataSetFromMatrix(X, sheet, design), quiet = TRUE))$pvalue
)
for (package in names(peers)) loadNamespace(package)
write.csv(sapply(peers, function(f) c(system.time(p <- f())[[3]], p)), files[3], row.names = FALSE)
"""


def peers_of(X, sheet, model):
    """Return each peer's seconds, and its p-values by gene."""
    with tempfile.TemporaryDirectory() as folder:
        script, *files = (Path(folder, name) for name in ("peers.R", "X", "sheet", "p"))
        script.write_text(PEERS)
        X.T.to_csv(files[0])
        sheet.to_csv(files[1])
        subprocess.run(["Rscript", script, *files, model], check=True, stderr=subprocess.DEVNULL)
        found = pd.read_csv(files[2])
    return found.iloc[0], found.iloc[1:].set_axis(X.columns)


def compare(folder, model, columns):
    data = bg.read(folder / "expression.tsv.gz", folder / "samples.tsv", "class")
    sheet = pd.read_csv(folder / "samples.tsv", sep="\t", dtype=str, index_col="sample")
    ((keyword, names),) = columns.items()
    given = sheet[names].dropna()
    X, y = data.X.loc[given.index], data.y[given.index]
    X = X.loc[:, X.std() > 0]
    for _ in range(2):  # the first call loads compiled code
        start = time.perf_counter()
        ours = bg.score_genes(X, y, model=model, outliers=None, **{keyword: given})["log_bf"]
        seconds = time.perf_counter() - start
    terms = given if keyword == "covariates" else "level " + given.to_frame()
    times, p_values = peers_of(X, terms.assign(**{"class": y}), model)
    for peer, p in p_values.items():
        shared = p.nsmallest(100).index.isin(ours.index[:100]).sum()
        yield folder.name, peer, ours.corr(-p, "spearman"), shared, seconds, times[peer]


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    sets = Path(sys.argv[1], "sets")
    rows = [row for name, *study in STUDIES for row in compare(sets / name, *study)]
    columns = ["set", "peer", "spearman", "top_100_shared", "seconds", "peer_seconds"]
    print(pd.DataFrame(rows, columns=columns).round(4).to_string(index=False))
