"""Measure the continuous and survival outcomes on real data, beside R's packages.

    python examples/benchmarks/outcomes.py FOLDER accuracy|noise|ranks|speed [--sets NAME ...]
    python examples/benchmarks/outcomes.py FOLDER follow-up

FOLDER is as for panel.py. A set's sheet has ``time`` and ``event``, or ``outcome``. The peers of
``ranks`` and ``speed`` need Rscript with survival, limma and glmnet.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from panel import read
from scipy import stats
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold

import bayesgenes as bg

SETS = ("rosenwald_dlbcl", "lenz_chop", "beer_lung", "karlan_ovarian", "vandevijver_nki",
        "riboflavin", "bushel_liver", "scheetz_eye")  # fmt: skip
SHUFFLES = 10


def load(folder, name):
    X, sheet = read(folder, name)
    X = np.log2(X.to_numpy()) if np.nanmedian(X) > 100 else X.to_numpy()
    return X[:, (np.isfinite(X).mean(axis=0) > 0.5) & (np.nanstd(X, axis=0) > 0)], sheet


def task(sheet):
    """Return the outcome and its model."""
    if "outcome" in sheet:
        return bg.Continuous(sheet["outcome"].astype(float)), bg.ModelAverageRegressor()
    return bg.Survival(sheet["time"], sheet["event"]), bg.ModelAverageSurvival()


def accuracy(X, y, model):
    table = y.to_frame()
    strata = table["event"] if "event" in table else table["outcome"] > table["outcome"].median()
    splitters = (StratifiedKFold(5, shuffle=True, random_state=seed) for seed in range(2))
    folds = [fold for splitter in splitters for fold in splitter.split(X, strata)]
    found = bg.cross_validate(model, X, y, cv=folds).metrics["estimate"]
    short = bg.cross_validate(model.set_params(k=10), X, y, cv=folds).performance.estimate
    return {**found, "10 genes": short}


def noise(X, y, model):
    """Shuffle the outcome; and for survival, also censor four samples in five."""
    rng, found = np.random.default_rng(0), {}
    for censored in (False, True)[: 1 + isinstance(y, bg.Survival)]:
        rows = []
        for _ in range(SHUFFLES):
            sham = y[rng.permutation(len(y))]
            sham = bg.Survival(sham.time, rng.permutation(len(y)) % 5 == 0) if censored else sham
            run = bg.cross_validate(model, X, sham, cv=3)
            discovers = bg.score_genes(X, sham)["q_value"].min() <= 0.1
            rows.append([run.performance.estimate, run.performance.low > run.CHANCE, discovers])
        names = (run.NAME, "beats chance", "a discovery")
        found |= {
            n + ", 80% censored" * censored: v for n, v in zip(names, np.mean(rows, 0), strict=True)
        }
    return found


def in_r(job, X, y):
    with tempfile.TemporaryDirectory() as folder:
        X.T.tofile(f"{folder}/X.bin")
        y.to_frame().astype(float).to_csv(f"{folder}/y.csv", index=False)
        command = ["Rscript", Path(__file__).with_suffix(".R"), job, folder, str(X.shape[1])]
        return np.array(subprocess.check_output(command).split(), float)


def ranks(X, y, model):
    ours = bg.score_genes(X, y, outliers=None)["log_bf"].sort_index()
    return {"Spearman": stats.spearmanr(ours, in_r("ranks", X, y))[0]}


def speed(X, y, model):
    seconds = []
    for _ in range(16):
        start = time.process_time()
        model.fit(X, y)
        seconds.append(time.process_time() - start)
    ours, (net, ridge) = np.median(seconds[1:]), in_r("speed", X, y)
    return {"CPU seconds": ours, "elastic net / ours": net / ours, "ridge / ours": ridge / ours}


def follow_up(folder):
    """Learn from van 't Veer's two classes, or from the times behind them, on the same folds."""
    X, sheet = load(folder, "vantveer")
    known = sheet[["followup_years", "metastases"]].notna().all(axis=1).to_numpy()
    X, sheet, rows = X[known], sheet[known], []
    poor = (sheet["class"] == "poor").to_numpy()
    y = bg.Survival(sheet["followup_years"], sheet["metastases"])
    for train, test in RepeatedStratifiedKFold(n_repeats=4, random_state=0).split(X, poor):
        risks = {
            "classes": bg.ModelAverage().fit(X[train], poor[train]).predict_proba(X[test])[:, 1],
            "times": bg.ModelAverageSurvival()
            .fit(X[train], y[train])
            .diagnose(X[test])["predicted"],
        }
        pairs = y.event[test, None] & (y.time[test, None] < y.time[test])
        for name, risk in risks.items():
            order = np.sign(np.subtract.outer(*[np.asarray(risk)] * 2))[pairs]
            rows.append((name, roc_auc_score(poor[test], risk), (1 + order.mean()) / 2))
    table = pd.DataFrame(rows, columns=["learnt from", "AUC", "C"])
    means, gains = table.groupby("learnt from").mean(), table[["AUC", "C"]].diff()[1::2]
    # Nadeau and Bengio's standard error allows for the overlap of the training sets.
    means.loc["standard error of the difference"] = gains.std() * np.sqrt(1 / len(gains) + 1 / 4)
    return means


def main():
    jobs = {job.__name__: job for job in (accuracy, noise, ranks, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("job", choices=[*jobs, "follow-up"])
    parser.add_argument("--sets", nargs="+", default=SETS)
    options, rows = parser.parse_args(), {}
    if options.job == "follow-up":
        print(follow_up(options.folder).round(3).to_string())
        return
    for name in options.sets:
        X, sheet = load(options.folder, name)
        rows[name] = jobs[options.job](X, *task(sheet))
    table = pd.DataFrame(rows).T
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
