# Serves discoveries.py: each line of input names a method, and the reply means that its p-values
# are written. The folder holds X (doubles, by sample) and y.
suppressMessages(library(limma))
folder <- commandArgs(TRUE)[1]
moderated <- function(X, design) eBayes(lmFit(X, design))$p.value[, 2]
methods <- list(
  limma = moderated,
  sva = function(X, design) {
    set.seed(0)
    varying <- apply(X, 1, sd) > 1e-9
    capture.output(found <- sva::sva(X[varying, ], design, design[, 1, drop = FALSE]))
    moderated(X, if (found$n.sv > 0) cbind(design, found$sv) else design)
  },
  voom = function(X, design) {
    moderated(voom(edgeR::calcNormFactors(edgeR::DGEList(X)), design), design)
  },
  edgeR = function(X, design) {
    counts <- edgeR::estimateDisp(edgeR::calcNormFactors(edgeR::DGEList(X)), design)
    edgeR::glmQLFTest(edgeR::glmQLFit(counts, design))$table$PValue
  },
  DESeq2 = function(X, design) {
    storage.mode(X) <- "integer"
    counts <- DESeq2::DESeqDataSetFromMatrix(X, data.frame(y = factor(design[, 2])), ~y)
    DESeq2::results(DESeq2::DESeq(counts, quiet = TRUE))$pvalue
  }
)
input <- file("stdin", "r")
while (length(name <- readLines(input, 1))) {
  y <- scan(file.path(folder, "y"), quiet = TRUE)
  path <- file.path(folder, "X")
  X <- matrix(readBin(path, "double", file.size(path) / 8), ncol = length(y))
  p <- suppressMessages(methods[[name]](X, cbind(1, y)))
  writeBin(as.double(p), file.path(folder, "p"))
  cat("done\n")
  flush(stdout())
}
