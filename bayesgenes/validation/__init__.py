"""How far to trust a classifier and its genes: folds, curves, permutations and comparisons."""
