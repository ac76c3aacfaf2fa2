"""Set the rankings under real designs beside limma's, edgeR's and DESeq2's.

    python examples/benchmarks/designs.py DATA [--cpu]

DATA has a folder `sets`, as for panel.py. It needs Rscript with those three packages.
--cpu measures CPU time, for a busy machine.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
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
clock <- if (files[5] == "cpu") 1:2 else 3
timed <- function(f) c(sum(system.time(p <- f())[clock]), p)
write.csv(sapply(peers, timed), files[3], row.names = FALSE)
"""


def peers_of(X, sheet, model, cpu):
    """Return each peer's seconds, and its p-values by gene."""
    with tempfile.TemporaryDirectory() as folder:
        script, *files = (Path(folder, name) for name in ("peers.R", "X", "sheet", "p"))
        script.write_text(PEERS)
        X.T.to_csv(files[0])
        sheet.to_csv(files[1])
        command = ["Rscript", script, *files, model, "cpu" if cpu else "elapsed"]
        subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
        found = pd.read_csv(files[2])
    return found.iloc[0], found.iloc[1:].set_axis(X.columns)


def real(folder, model, columns):
    data = bg.read(folder / "expression.tsv.gz", folder / "samples.tsv", "class")
    sheet = pd.read_csv(folder / "samples.tsv", sep="\t", dtype=str, index_col="sample")
    ((keyword, names),) = columns.items()
    given = sheet[names].dropna()
    return folder.name, data.X.loc[given.index], data.y[given.index], model, keyword, given


def simulated(n=100, n_genes=10_000):
    """Return negative binomial counts in which age moves every gene, and the class 300."""
    rng, y = np.random.default_rng(0), pd.Series(np.resize(["a", "b"], n))
    age = pd.DataFrame({"age": rng.normal(50, 10, n)})
    logs = rng.normal(4, 2, n_genes) + np.outer(age - 50, rng.normal(0, 0.02, n_genes))
    logs[y == "b", :300] += rng.normal(0, 0.5, 300)
    shape = rng.lognormal(2, 0.8, n_genes)
    X = rng.poisson(rng.gamma(shape, rng.uniform(0.5, 2, (n, 1)) * np.exp(logs) / shape))
    return "simulated", pd.DataFrame(X), y, "counts", "covariates", age


def compare(name, X, y, model, keyword, given, cpu):
    X, clock = X.loc[:, X.std() > 0], time.process_time if cpu else time.perf_counter
    for _ in range(2):  # the first call loads compiled code
        start = clock()
        ours = bg.score_genes(X, y, model=model, outliers=None, **{keyword: given})["log_bf"]
        seconds = clock() - start
    terms = given if keyword == "covariates" else "level " + given.to_frame()
    times, p_values = peers_of(X, terms.assign(**{"class": y}), model, cpu)
    for peer, p in p_values.items():
        shared = p.nsmallest(100).index.isin(ours.index[:100]).sum()
        yield name, peer, ours.corr(-p, "spearman"), shared, seconds, times[peer]


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    studies = [real(Path(sys.argv[1], "sets", name), *study) for name, *study in STUDIES]
    rows = [
        row for study in [*studies, simulated()] for row in compare(*study, "--cpu" in sys.argv)
    ]
    columns = ["set", "peer", "spearman", "top_100_shared", "seconds", "peer_seconds"]
    table = pd.DataFrame(rows, columns=columns).eval("ratio = peer_seconds / seconds")
    print(table.round(4).to_string(index=False))
