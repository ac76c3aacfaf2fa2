# The peers of outcomes.py. It reads X.bin and y.csv from a folder, and prints one number a line.
arguments <- commandArgs(TRUE)
y <- read.csv(file.path(arguments[2], "y.csv"))
X <- matrix(readBin(file.path(arguments[2], "X.bin"), "double", nrow(y) * as.integer(arguments[3])), nrow(y))
survival <- !is.null(y$time)

if (arguments[1] == "ranks") {
  if (survival) {
    times <- survival::Surv(y$time, y$event)
    score <- function(x) {
      seen <- !is.na(x)
      survival::coxph.fit(cbind(x[seen]), times[seen], NULL, NULL, NULL, survival::coxph.control(),
                          NULL, "efron", NULL, resid = FALSE)$score
    }
    found <- apply(X, 2, score)
  } else {
    found <- limma::eBayes(limma::lmFit(t(X), cbind(1, y$outcome)))$t[, 2]^2
  }
} else {
  suppressMessages(library(glmnet))
  X[is.na(X)] <- colMeans(X, na.rm = TRUE)[col(X)[is.na(X)]]
  # glmnet refuses a time of 0, and only the order of the times matters.
  response <- if (survival) survival::Surv(y$time + 1, y$event) else y$outcome
  seconds <- function(alpha) {
    set.seed(0)
    system.time(cv.glmnet(X, response, family = if (survival) "cox" else "gaussian", alpha = alpha))[1]
  }
  invisible(cv.glmnet(X[, 1:5], response, family = if (survival) "cox" else "gaussian"))
  # A short run is at the mercy of other processes, so it is repeated.
  found <- c(median(replicate(if (survival) 1 else 7, seconds(0.5))), seconds(0))
}
cat(found, sep = "\n")
