# Time one R package on a matrix, without R's start-up or the reading. measuring.py calls this:
#
#     Rscript peers.R JOB FILE SAMPLES RUNS PATIENCE CORES
#
# JOB is a package, and perhaps a variant after a hyphen.
# FILE holds doubles, sample by sample: the class code, then the genes. CORES = 0 asks for CPU time
# on one core. The output is the package with its version, a tab and the median seconds, or nothing
# if the package is not installed.

arguments <- commandArgs(trailingOnly = TRUE)
job <- arguments[1]
package <- sub("-.*", "", job)
if (!requireNamespace(package, quietly = TRUE)) quit()
samples <- as.integer(arguments[3])
runs <- as.integer(arguments[4])
patience <- as.numeric(arguments[5])
cores <- as.integer(arguments[6])

values <- matrix(readBin(arguments[2], "double", file.size(arguments[2]) / 8), ncol = samples)
y <- factor(values[1, ])
genes_in_rows <- values[-1, ]
samples_in_rows <- t(genes_in_rows)

cv_glmnet <- function(parallel) {
  glmnet::cv.glmnet(samples_in_rows, y, family = "binomial", parallel = parallel)
}

limma <- function(design) limma::eBayes(limma::lmFit(genes_in_rows, design))
place <- seq_len(samples) - 1

# The ways to do each package's work. The fastest is reported.
ways <- switch(job,
  limma = list(function() limma(model.matrix(~y))),
  "limma-design" = list(function() {
    limma(model.matrix(~ y + factor(place %% 3) + sin(place) + I(place %/% 3 %% 2)))
  }),
  sva = list(function() {
    design <- model.matrix(~y)
    found <- sva::sva(genes_in_rows, design, design[, 1])
    limma(if (found$n.sv > 0) cbind(design, found$sv) else design)
  }),
  glmnet = list(function() cv_glmnet(FALSE)),
  pamr = list(function() {
    data <- list(x = genes_in_rows, y = y)
    pamr::pamr.cv(pamr::pamr.train(data), data)
  }),
  sda = list(function() {
    ranking <- sda::sda.ranking(samples_in_rows, y, fdr = FALSE, verbose = FALSE)
    sda::sda(samples_in_rows[, head(ranking[, "idx"], 50)], y, verbose = FALSE)
  })
)
name <- paste(package, packageVersion(package))
if (package == "glmnet" && cores > 1 && requireNamespace("doParallel", quietly = TRUE)) {
  doParallel::registerDoParallel(cores = cores)
  ways <- c(ways, function() cv_glmnet(TRUE))
  name <- paste(name, "with doParallel")
}

median_seconds <- function(work) {
  work()
  times <- c()
  while (length(times) == 0 || (length(times) < runs && sum(times) < patience)) {
    took <- system.time(work())
    times <- c(times, if (cores == 0) took[["user.self"]] + took[["sys.self"]] else took[["elapsed"]])
  }
  median(times)
}

set.seed(0)
invisible(capture.output(seconds <- min(sapply(ways, median_seconds)))) # pamr prints its progress
cat(name, seconds, sep = "\t")
