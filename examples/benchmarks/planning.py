"""Do the forecasts of a 40-sample pilot hold what a study of 160 gives?

python examples/benchmarks/planning.py [--draws 100]
"""

import argparse
import warnings

import pandas as pd

import bayesgenes as bg

PILOT, STUDY, NEW = 40, 160, 1000
SETTINGS = {
    "30 genes of 0.8 SD": {},
    "10 genes of 0.7 SD": {"n_informative": 10, "effect": 0.7},
    "5 genes of 1.5 SD": {"n_informative": 5, "effect": 1.5},
    "200 genes of 0.3 SD": {"n_informative": 200, "effect": 0.3},
    "noise": {"n_informative": 0},
    "30 genes, blocks of 100 correlated 0.6": {"correlation": 0.6, "block_size": 100},
    "30 genes, classes 1 to 3, t(4) noise": {"class_shares": (1, 3), "tail_df": 4},
    "30 genes of 1 SD, three classes": {"n_classes": 3, "effect": 1.0},
}


def draw(seed, **setting):
    data = bg.simulate(PILOT + STUDY + NEW, random_state=seed, **setting)
    # In this order, every stretch of samples has the classes in the same shares.
    by_class = data.y.groupby(data.y)
    order = (by_class.cumcount() / by_class.transform("size")).sort_values().index
    data = bg.Dataset(data.X.loc[order], data.y.loc[order])
    pilot, study, new = slice(PILOT), slice(PILOT, -NEW), slice(-NEW, None)
    plan = bg.sample_size(data.X[pilot], data.y[pilot], [STUDY], n_jobs=1).table.loc[STUDY]
    fitted = bg.ModelAverage(n_jobs=1).fit(data.X[study], data.y[study])
    truth = {
        "error": 1 - fitted.score(data.X[new], data.y[new]),
        "discoveries": (bg.score_genes(data.X[study], data.y[study])["q_value"] <= 0.05).sum(),
    }
    row = {}
    for what, value in truth.items():
        low, high = plan[f"{what}_low"], plan[f"{what}_high"]
        found = {"true": value, "forecast": plan[what], "low": low, "high": high}
        row |= {(what, k): v for k, v in (found | {"held": float(low <= value <= high)}).items()}
    return pd.Series(row)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.draws)
    warnings.filterwarnings("ignore", "Over a quarter|A shift common")
    means = {
        name: pd.DataFrame(draw(seed, **setting) for seed in seeds).mean()
        for name, setting in SETTINGS.items()
    }
    print(pd.DataFrame(means).T.round(2).to_string())


if __name__ == "__main__":
    main()
