import numpy as np
import pytest
from scipy import stats

import bayesgenes as bg

DATA = bg.simulate(n_samples=30, n_genes=40, n_informative=3, effect=2, gross_errors=0.02)
X, Y = DATA.X, DATA.y


def test_log_evidence_is_the_density_of_every_gene():
    y, values = np.arange(8) % 2, np.random.default_rng(0).normal(size=(8, 3))
    minus_first = np.column_stack([-np.ones(7), np.eye(7)])

    def density(gene, linked):
        shape = minus_first @ (np.eye(8) + linked * np.equal.outer(y, y) / 2) @ minus_first.T
        return stats.multivariate_t(shape=0.7 * shape, df=3).logpdf(minus_first @ values[:, gene])

    model = bg.Gaussian(variance_prior=bg.VariancePrior(3.0, 0.7))
    assert bg.log_evidence(values, y, [1], model=model, outliers=None) == pytest.approx(
        density(0, False) + density(1, True) + density(2, False), abs=1e-9
    )


@pytest.mark.parametrize("model", ["gaussian", "per-class-variance", "student", "discrete"])
def test_differences_of_evidence_are_bayes_factors(model):
    sets = {"none": [], "true": DATA.informative, "part": DATA.informative[:1]}
    table = bg.compare_gene_sets(X, Y, sets, model=model)
    log_bf = bg.score_genes(X, Y, model=model)["log_bf"]
    assert list(table.index) == ["true", "part", "none"]
    assert table["probability"].sum() == pytest.approx(1)
    for name, genes in sets.items():
        assert table["log_bf"][name] == pytest.approx(log_bf[genes].sum())
        assert table["log_evidence"][name] == bg.log_evidence(X, Y, genes, model=model)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bg.log_evidence(X, Y, ["nobody"]), "does not have: 'nobody'"),
        (lambda: bg.log_evidence(X, Y, ["g01", "g01"]), "repeats 'g01'"),
        (lambda: bg.log_evidence(X, Y, [], model="huber"), "plug-in estimate"),
        (lambda: bg.log_evidence(X, Y, [], scoring="conditional"), "marginal likelihood"),
        (lambda: bg.compare_gene_sets(X, Y, {"a": []}, model="huber"), "plug-in estimate"),
        (lambda: bg.compare_gene_sets(X, Y, {"mine": ["x"]}), r"gene_sets\['mine'\] names"),
        (lambda: bg.compare_gene_sets(X, Y, [["g01"]]), "must be a dict"),
    ],
)
def test_what_makes_no_sense_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
