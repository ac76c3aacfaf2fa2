"""The samples of each public study that the reproductions use."""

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


def subset(X, y, patients, seed):
    """Return 25 random samples in the classes' proportions: our reading of "Prostate 25"."""
    return resample(X, y, patients, n_samples=25, replace=False, stratify=y, random_state=seed)


def title(name):
    return TITLES.get(name, name)
