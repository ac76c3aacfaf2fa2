"""The design of a study: outcome, groups, batches and covariates; its folds and permutations."""
