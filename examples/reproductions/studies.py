"""The samples of each public study that the reproductions use."""

from sklearn.model_selection import LeaveOneGroupOut, StratifiedGroupKFold
from sklearn.utils import resample

from examples.benchmarks.panel import PANEL, read

TITLES = {"shipp_outcome": "shipp_outcome (labels inferred)"}


def load(folder, name):
    """Return log-scale values, classes and patients, without constant or mostly missing genes."""
    X, sheet = read(folder, name)
    _, label = PANEL[name]  # vantveer's 78 training arrays; lapointe without the metastases
    sheet = sheet.loc[label(sheet).index]
    X = X.loc[sheet.index]
    X = X.loc[:, (X.count() > len(X) / 2) & (X.max() > X.min())]
    return X, sheet["class"], sheet.get("patient", sheet.index.to_series())


def leave_one_out(y, patients):
    """Return folds of one patient each. The talks do not compare pairs, as ``groups`` would."""
    return list(LeaveOneGroupOut().split(y, y, patients))


def ten_folds(y, patients, seeds=(0,)):
    """Return stratified folds that keep patients whole, drawn once for each seed."""
    splitters = (StratifiedGroupKFold(10, shuffle=True, random_state=seed) for seed in seeds)
    return [fold for splitter in splitters for fold in splitter.split(y, y, patients)]


def subset(X, y, patients, seed):
    """Return 25 random samples in the classes' proportions: our reading of "Prostate 25"."""
    return resample(X, y, patients, n_samples=25, replace=False, stratify=y, random_state=seed)


def title(name):
    return TITLES.get(name, name)
