# Writes samples.tsv and genes.tsv beside itself: Rscript from_r.R
# Last run with R 4.2, survival 3.5-3 and limma 3.54.
library(survival)
library(limma)
set.seed(1)
n <- 70
X <- matrix(rnorm(n * 40), n, dimnames = list(NULL, sprintf("g%02d", 1:40)))
age <- round(rnorm(n, 60, 8))
site <- sample(c("a", "b", "c"), n, TRUE)
hidden <- rnorm(n)
X <- X + outer(hidden, seq(-1, 1, length.out = 40)) + (age - 60) / 16
X <- round(t(t(X) * exp(rnorm(40, 0, 0.2))) + 8, 2)
X[sample(n, 12), 1] <- NA
# Whole years, so that many times are tied and some are 0.
death <- round(3 * rexp(n, exp(hidden + (age - 60) / 10 + (site == "b"))))
censoring <- round(runif(n, 0, 10))
sheet <- data.frame(time = pmin(death, censoring), event = 1 * (death <= censoring),
                    dose = round(20 + 3 * hidden + age / 5 + rnorm(n), 1), age, site)

cox <- function(formula) t(apply(X, 2, function(gene) {
  fit <- coxph(formula, cbind(sheet, gene))
  c(effect = unname(coef(fit)[1]), error = sqrt(vcov(fit)[1, 1]), score = unname(fit$score))
}))
linear <- function(formula) {
  fit <- eBayes(lmFit(t(X), model.matrix(formula, sheet)))
  cbind(effect = fit$coefficients[, 2], error = fit$stdev.unscaled[, 2] * fit$sigma,
        df = fit$df.residual, score = fit$t[, 2]^2)
}
genes <- data.frame(cox = cox(Surv(time, event) ~ gene),
                    cox_adjusted = cox(Surv(time, event) ~ gene + age + site),
                    limma = linear(~ dose), limma_adjusted = linear(~ dose + age + site))
null <- coxph(Surv(time, event) ~ age + site, sheet)
sheet$martingale <- signif(residuals(null), 7)
sheet$kaplan_meier <- with(survfit(Surv(time, event) ~ 1, sheet), signif(surv, 7)[match(sheet$time, time)])
sheet$concordance <- signif(concordance(Surv(time, event) ~ round(X[, 40]), sheet, reverse = TRUE)$concordance, 7)
sheet$score <- signif(residuals(coxph(Surv(time, event) ~ X[, 40] + age, sheet), "score")[, 1], 7)
write.table(cbind(sheet, X), "samples.tsv", sep = "\t", quote = FALSE, row.names = FALSE)
write.table(signif(genes, 7), "genes.tsv", sep = "\t", quote = FALSE)
