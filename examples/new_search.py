"""A new search is one function: here, beam search, which keeps the best few sets of each size."""

import bayesgenes as bg


def beam(objective, sizes, rng, width=5):
    kept, finished = [()], []
    for size in range(1, sizes[-1] + 1):
        larger = {}
        for genes in kept:
            others = objective.others(genes)
            for gene, score in zip(others, objective.with_each(genes, others), strict=True):
                larger.setdefault(frozenset((*genes, gene)), (score, (*genes, gene)))
        best = sorted(larger.values(), key=lambda pair: -pair[0])[:width]
        kept = [genes for _, genes in best]
        if size in sizes:
            finished.append(best[0])
    score, genes = max(finished)
    return bg.Found(genes, score)


bg.testing.check_search(beam)
data = bg.simulate(n_genes=200, correlation=0.6)
print(bg.select(data.X, data.y, k=5, scoring="correlated", search=beam))
print(bg.rsn(data.X, data.y, k=5, scoring="correlated", search=beam, cv=3, repeats=1))
