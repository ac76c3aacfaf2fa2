"""From a new model and a new likelihood to a paper's tables and figure."""

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from scipy.special import betaln

import bayesgenes as bg


class AboveMedianFit:
    """Asks only whether a value is above its gene's median, with a uniform prior on that chance."""

    def __init__(self, training):
        X, y = training.X, training.y
        self.cut, classes = np.nanmedian(X, axis=0), range(training.n_classes)
        high = np.array([(X[y == c] > self.cut).sum(axis=0) for c in classes])
        low = training.moments.count - high
        self.log_null = betaln(high.sum(axis=0) + 1, low.sum(axis=0) + 1)
        linked = betaln(high + 1, low + 1).sum(axis=0)
        self.log_bf = np.where(training.moments.comparable(), linked - self.log_null, 0)
        self.chance = (high + 1) / (high + low + 2)

    def log_density(self, X_new, genes):
        x, chance = X_new[:, None, genes], self.chance[:, genes]
        return ~np.isnan(x) * np.log(np.where(x > self.cut[genes], chance, 1 - chance))


class AboveMedian(bg.Model):
    def fit(self, training):
        return AboveMedianFit(training)


def related_tails(location, scale):
    """Student-t errors, whose ν for each gene is drawn from a common distribution."""
    nu = pm.LogNormal("nu", pm.Normal("typical_log_nu", 2, 1), 0.5, dims="gene")
    return pm.StudentT.dist(nu, mu=location, sigma=scale * pm.math.sqrt(nu / (nu + 2)))


bg.testing.check_model(AboveMedian())
data = bg.simulate(n_samples=80, n_genes=500, n_informative=8, effect=1.2, tail_df=3)
X, y = data.X, data.y

models = {"above median": AboveMedian(), "gaussian": "gaussian", "student": "student"}
classifiers = bg.compare({name: bg.NaiveBayes(k=8, model=m) for name, m in models.items()}, X, y)
array = bg.robustness.screen_likelihoods(X, y)
rivals = {"likelihoods": ["normal", "shared_student"], "extra": {"related tails": related_tails}}
fits = bg.robustness.compare(X, y, data.informative, **rivals)

for name, found in {"classifiers": classifiers, "array": array, "likelihoods": fits}.items():
    found.table.to_csv(f"{name}.csv", float_format="%.4g")
    print(found, end="\n\n")
figure, panels = plt.subplots(1, 3, figsize=(15, 4), layout="constrained")
for draw, panel in zip((classifiers.plot, fits.plot, fits.plot_effects), panels, strict=True):
    draw(panel)
figure.savefig("figure.png")
