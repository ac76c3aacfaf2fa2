"""A new score is one function: here, how far apart the classes' ranks lie."""

from scipy.stats import kruskal

import bayesgenes as bg


@bg.gene_score
def kruskal_wallis(X, y):
    return kruskal(*(X[y == c] for c in set(y)), nan_policy="omit").statistic


bg.testing.check_scoring(kruskal_wallis)
data = bg.simulate(n_genes=100, n_informative=5, effect=1.5)
print(bg.select(data.X, data.y, k=5, scoring=kruskal_wallis))
print(bg.cross_validate(bg.NaiveBayes(k=5, scoring=kruskal_wallis), data.X, data.y, cv=3))
