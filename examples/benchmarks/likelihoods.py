"""Measure ``bg.robustness.compare``: its speed beside plain PyMC, and what it concludes.

    python examples/benchmarks/likelihoods.py speed
    python examples/benchmarks/likelihoods.py ranking --repeats 5
    python examples/benchmarks/likelihoods.py recovery
    python examples/benchmarks/likelihoods.py screen --repeats 10
    python examples/benchmarks/likelihoods.py agreement --repeats 2

``speed`` fits five likelihoods to 10 genes × 80 samples, and then does the same with one
``pm.sample`` call for each gene and likelihood: the same priors, draws and tuning, on one core.
The plain calls only sample, while ``compare`` also cross-validates and refits.
``pairs`` times a paired design beside an unpaired one.
``recovery`` plants pairs and a shared ν, and ``censoring`` a detection limit. ``screen`` and
``agreement`` measure ``screen_likelihoods`` against the planted law, and against PyMC.
"""

import argparse
import logging
import time
import warnings
from functools import partial

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats

import bayesgenes as bg

SAMPLER = {"draws": 500, "tune": 300, "chains": 4, "target_accept": 0.8}
PRIOR = bg.VariancePrior(df=4.0, variance=1.0)
SCENARIOS = {"normal": {}, "Student-t, 3 df": {"tail_df": 3}, "3% gross": {"gross_errors": 0.03}}

VAGUE = bg.Gaussian(10.0, bg.VariancePrior(0.1, 1.0))
LAWS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "shared_student": lambda rng, size: rng.standard_t(rng.uniform(3, 10), size),
    "laplace": lambda rng, size: rng.laplace(size=size),
    # Not the Cauchy outliers that the mixture assumes.
    "mixture": lambda rng, size: (
        rng.normal(size=size) * np.where(rng.random(size) < rng.uniform(0.01, 0.05), 10, 1)
    ),
}


def student(location, sigma):
    nu = pm.Gamma("nu", 2, 0.1)
    return pm.StudentT.dist(nu, mu=location, sigma=sigma * pm.math.sqrt(nu / (nu + 2)))


def mixture(location, sigma):
    share = pm.Beta("share", 1, 19)
    components = [pm.Normal.dist(location, sigma), pm.Cauchy.dist(location, 5 * sigma)]
    return pm.Mixture.dist([1 - share, share], components)


ERRORS_OF = {
    "normal": pm.Normal.dist,
    "thompson": pm.Normal.dist,
    "student": student,
    "laplace": lambda mu, sigma: pm.Laplace.dist(mu, sigma / np.sqrt(2)),
    "mixture": mixture,
}


def sample_one_gene(x, second_class, name):
    """Fit one gene as a PyMC user would, and return its posterior."""
    with pm.Model():
        variance = pm.InverseGamma("variance", PRIOR.df / 2, PRIOR.df * PRIOR.variance / 2)
        sigma = pm.math.sqrt(variance)
        effect = pm.Normal("effect", 0, sigma)
        location = pm.Flat("centre") + effect * (second_class - 0.5)
        pm.Potential("x", pm.logp(ERRORS_OF[name](location, sigma), x))
        fit = pm.sample(
            **SAMPLER,
            cores=1,
            random_seed=0,
            progressbar=False,
            compute_convergence_checks=False,
        )
    return fit.posterior


def plain(data, genes):
    second_class = (data.y == "B").to_numpy()
    dropped = pd.DataFrame(bg.Thompson()(data.X[genes], data.y), columns=genes)
    fits = {name: [] for name in ERRORS_OF}
    for name in ERRORS_OF:
        for gene in genes:
            kept = ~(dropped[gene].to_numpy() & (name == "thompson"))
            x = data.X[gene].to_numpy()
            fits[name].append(sample_one_gene(x[kept], second_class[kept], name))
    return fits


def ours(data, genes):
    model = bg.Gaussian(variance_prior=PRIOR)
    return bg.robustness.compare(data.X, data.y, genes, model=model, **SAMPLER)


def least_ess(posteriors):
    """Return the lowest bulk and tail effective sample sizes of any parameter."""
    return [
        round(min(float(v.min()) for p in posteriors for v in az.ess(p, method=how).values()))
        for how in ("bulk", "tail")
    ]


def timed(label, function, *arguments):
    wall, cpu = time.perf_counter(), time.process_time()
    found = function(*arguments)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{label:<48}{wall:7.1f} s wall {cpu:7.1f} s CPU", flush=True)
    return found, np.array([wall, cpu])


def speed():
    logging.getLogger("pymc").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
    data = bg.simulate(80, 1000, 21, effect=1.0, gross_errors=0.03)
    genes = list(data.informative)
    print(f"PyMC {pm.__version__}")
    timed("compare, first call (builds the models)", ours, data, genes[:10])
    found, fast = timed("compare, 10 other genes", ours, data, genes[10:20])
    timed("pm.sample, one gene to warm its cache", plain, data, genes[20:])
    expected, slow = timed("pm.sample, the same 10 genes", plain, data, genes[10:20])
    print("compare is {:.1f} times as fast by the clock, {:.1f} by CPU time".format(*slow / fast))
    for name, fits in expected.items():
        effects = [float(fit["effect"].mean()) for fit in fits]
        gap = np.abs(found.effects.loc[name, "effect"] - effects).max()
        sizes = least_ess([found.fits[name].posterior]), least_ess(fits)
        print("{}: least bulk and tail ESS {} against {};".format(name, *sizes), end=" ")
        print(f"effects differ by up to {gap:.3f}")


def pairs():
    data = bg.simulate(30, 200, 5, effect=1.5, gross_errors=0.03)
    patient = data.y.groupby(data.y).cumcount().to_numpy()
    X = data.X + np.random.default_rng(0).normal(0, 2, (15, 200))[patient]
    for label, values, groups in (("30 samples", data.X, None), ("15 pairs", X, patient)):
        call = partial(bg.robustness.compare, values, data.y, data.informative, groups=groups)
        call(draws=50, tune=50)  # builds the models
        timed(f"5 genes × {label}", call)


def ranking(repeats):
    rows = []
    for errors, options in SCENARIOS.items():
        for seed in range(repeats):
            data = bg.simulate(80, 1000, 10, 1.0, seed, **options)
            found = bg.robustness.compare(data.X, data.y, data.informative)
            added = (data.X - data.clean)[data.informative].abs().to_numpy()
            flagged = found.outlier_probability.to_numpy() > 0.5
            rows.append(
                {
                    "errors": errors,
                    "best": found.best,
                    **found.table.loc[
                        "normal", ["elpd_diff", "diff_lower", "diff_upper"]
                    ].add_prefix("normal "),
                    "reliable": found.reliable,
                    "errors over 5 SD": (added > 5).sum(),
                    "of those flagged": flagged[added > 5].sum(),
                    "others flagged": flagged[added == 0].sum(),
                }
            )
    print(pd.DataFrame(rows).round(1).to_string(index=False))


def recovery():
    rng, y, compare = np.random.default_rng(0), np.arange(30) % 2, bg.robustness.compare
    patient = np.arange(30) // 2
    X = rng.normal(size=(30, 20)) + rng.normal(0, 4, (15, 20))[patient] + y[:, None]
    found = compare(X, y, range(20), groups=patient, likelihoods="normal", model=VAGUE)
    low, high = stats.ttest_rel(X[1::2], X[::2]).confidence_interval()
    ratio = (found.effects["upper"] - found.effects["lower"]) / (high - low)
    print(f"15 pairs: width over the paired t interval's {ratio.mean():.3f} ± {ratio.std():.3f}")

    y = np.arange(80) % 2
    for nu in (3, 10):
        found = compare(rng.standard_t(nu, (80, 40)), y, range(40), likelihoods="shared_student")
        draws = found.fits["shared_student"].posterior["nu"]
        print(f"ν = {nu}:", np.quantile(draws, [0.025, 0.5, 0.975]).round(1), found.reliable)


def censoring():
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    X = rng.normal(size=(80, 60)) + y[:, None]
    limit = np.quantile(X, 0.3)
    options = {"likelihoods": "normal", "draws": 200, "tune": 100, "chains": 2}
    found = bg.robustness.compare(X, y, range(60), limit=limit, model=bg.Gaussian(10.0), **options)
    effect = found.effects["effect"]
    print(f"An effect of 1, with 30% under the limit: {effect.mean():.2f} ± {effect.sem():.2f}")
    for label, values in (("all values", X), ("values raised to the limit", np.maximum(X, limit))):
        print(f"Difference of means, {label}: {values[1::2].mean() - values[::2].mean():.2f}")


def array(law, n_samples, n_genes, seed, paired=False):
    rng, y = np.random.default_rng(seed), np.arange(n_samples) % 2
    X = LAWS[law](rng, (n_samples, n_genes)) + y[:, None] * (rng.random(n_genes) < 0.05)
    groups = np.arange(n_samples) // 2 if paired else None
    if paired:
        X += rng.normal(0, 3, X.shape)[groups]
    return {"X": X * rng.lognormal(0, 0.5, n_genes), "y": y, "groups": groups}


def screen(repeats):
    for size, paired in (((80, 1000), False), ((20, 1000), False), ((40, 1000), True)):
        picks = {
            law: [
                bg.robustness.screen_likelihoods(**array(law, *size, seed, paired)).best
                for seed in range(repeats)
            ].count(law)
            for law in LAWS
        }
        print(f"{size}, paired {paired}: right, of {repeats}: {picks}", flush=True)
    data = array("shared_student", 80, 20_000, 0)
    timed("80 × 20,000, one thread", lambda: bg.robustness.screen_likelihoods(**data, n_jobs=1))


def agreement(repeats):
    for law in LAWS:
        for seed in range(repeats):
            checked = bg.robustness.screen_likelihoods(**array(law, 80, 1000, seed)).check()
            ours, theirs = list(checked.table.index), list(checked.comparison.table.index)
            print(f"{law}: agrees {checked.agrees}; screen {ours}; PyMC {theirs}", flush=True)


if __name__ == "__main__":
    once = {"speed": speed, "pairs": pairs, "recovery": recovery, "censoring": censoring}
    repeated = {"ranking": ranking, "screen": screen, "agreement": agreement}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=[*once, *repeated], nargs="?", default="speed")
    parser.add_argument("--repeats", type=int, default=5, help="data sets of each kind")
    arguments = parser.parse_args()
    if arguments.what in once:
        once[arguments.what]()
    else:
        repeated[arguments.what](arguments.repeats)
