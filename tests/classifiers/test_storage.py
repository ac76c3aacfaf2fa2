import hashlib
import json
import pickle
import sys
import warnings
from dataclasses import replace
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesgenes as bg
from bayesgenes.models import MODELS
from bayesgenes.predictors.schema import PARTS, Key
from bayesgenes.scores import SCORINGS

VERSION_1 = Path(__file__).parent / "version_1"

DATA = bg.simulate(n_samples=36, n_genes=30, n_informative=5, effect=2)
X, y = DATA.X, DATA.y
COUNTS = pd.DataFrame(np.random.default_rng(0).poisson(np.exp(X + 3)), X.index, X.columns)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def reloaded(model, path):
    with warnings.catch_warnings(action="error"):
        bg.save_model(model, path)
        return bg.load_model(path)


def with_gaps(values):
    return values.mask(np.random.default_rng(1).random(values.shape) < 0.1)


def assert_same(fitted, loaded, new):
    assert type(loaded) is type(fitted)
    np.testing.assert_allclose(loaded.predict_proba(new), fitted.predict_proba(new), atol=1e-12)
    pd.testing.assert_frame_equal(loaded.diagnose(new), fitted.diagnose(new))
    pd.testing.assert_frame_equal(loaded.explain(new), fitted.explain(new))
    pd.testing.assert_index_equal(loaded.genes_, fitted.genes_)
    np.testing.assert_array_equal(loaded.classes_, fitted.classes_, strict=True)
    assert loaded.settings_ == fitted.settings_


pytestmark = pytest.mark.filterwarnings("ignore:Over a quarter")


@pytest.mark.parametrize("kind", [bg.NaiveBayes, bg.ModelAverage])
@pytest.mark.parametrize("model", MODELS)
def test_every_model_comes_back(kind, model, path):
    values = COUNTS if model == "counts" else X
    fitted = kind(model=model, n_jobs=1).fit(values, y)
    loaded = reloaded(fitted, path)
    assert_same(fitted, loaded, with_gaps(values))
    assert loaded.get_params() == fitted.get_params()


@pytest.mark.parametrize("scoring", SCORINGS)
def test_every_scoring_comes_back(scoring, path):
    fitted = bg.NaiveBayes(3, scoring=scoring, calibrate=False).fit(X, y)
    assert_same(fitted, reloaded(fitted, path), with_gaps(X))


@pytest.mark.parametrize("transform", [bg.LogIntensity, bg.LibrarySize, bg.QuantileNormalizer])
def test_a_transform_is_stored_with_its_classifier(transform, path):
    logged = transform is bg.QuantileNormalizer
    steps = [bg.LogIntensity()] * logged + [transform(), bg.NaiveBayes(5)]
    fitted = make_pipeline(*steps).fit(COUNTS, y)
    loaded, new = reloaded(fitted, path), COUNTS.iloc[:, ::-1] * 3
    assert list(loaded.named_steps) == list(fitted.named_steps)
    np.testing.assert_allclose(loaded.predict_proba(new), fitted.predict_proba(new), atol=1e-12)
    assert_same(fitted[-1], loaded[-1], loaded[:-1].transform(new))


@pytest.mark.parametrize(
    "classes",
    [np.int32([7, -1]), [0.0, 1.0], [False, True], ["001", "nan"], np.array(["é", "ß"], object)],
)
@pytest.mark.parametrize(
    "genes",
    [range(30), np.arange(30) * 7, [f"{g:03}" for g in range(30)], ["a", "a", *range(28)]],
)
def test_classes_and_ids_keep_their_types(classes, genes, path):
    values, labels = X.set_axis(genes, axis=1), np.asarray(classes)[pd.factorize(y)[0]]
    fitted = bg.NaiveBayes(3, calibrate=False).fit(values, labels)
    loaded = reloaded(fitted, path)
    assert_same(fitted, loaded, values)
    assert list(map(type, loaded.all_genes_)) == list(map(type, fitted.all_genes_))


def test_arrays_and_parameters_come_back(path):
    values = X.to_numpy(np.float32)
    fitted = bg.NaiveBayes(range(2, 5), priors={"A": 0.2, "B": 0.8}).fit(values, y)
    loaded = reloaded(fitted, path)
    assert_same(fitted, loaded, values)
    refitted = clone(loaded).fit(values, y)
    np.testing.assert_array_equal(refitted.predict_proba(values), fitted.predict_proba(values))


def test_users_functions_need_no_storing(path):
    def greedy(objective, sizes, rng):
        genes = objective.candidates[: sizes[-1]]
        return bg.Found(genes, objective(genes))

    fitted = bg.NaiveBayes(
        3,
        model=bg.plug_in(lambda X: (np.nanmedian(X, axis=0), np.nanstd(X, axis=0))),
        outliers=lambda X, y: X > 4,
        scoring=bg.gene_score(lambda X, y: np.nanvar(X, axis=0)),
        search=greedy,
    ).fit(X, y)
    loaded = reloaded(fitted, path)
    assert_same(fitted, loaded, X)
    assert loaded.search == "<greedy>"
    with pytest.raises(ValueError, match="must be one of"):
        loaded.fit(X, y)


class Wrapped:
    """A model whose density is code of its own."""

    def fit(self, training):
        inner = bg.Gaussian().fit(training)
        return type("Own", (), {"log_bf": inner.log_bf, "log_density": inner.log_density})


class Subclass(bg.NaiveBayes):
    pass


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (bg.NaiveBayes(3, model=Wrapped()), "model=Wrapped"),
        (bg.ModelAverage(model=Wrapped()), "model=Wrapped"),
        (Subclass(3), "Subclass"),
        (make_pipeline(StandardScaler(), bg.NaiveBayes(3)), "StandardScaler"),
    ],
)
def test_what_cannot_be_stored_is_refused_by_name(model, named, path):
    path.write_text("earlier")
    with pytest.raises(ValueError, match=f"Cannot store .*{named}"):
        bg.save_model(model.fit(X, y), path)
    assert path.read_text() == "earlier"


def test_an_unfitted_model_is_refused(path):
    with pytest.raises(NotFittedError):
        bg.save_model(bg.NaiveBayes(), path)


def test_the_file_is_strict_json(path):
    one_class_only = X.copy()
    one_class_only.loc[y == "A", DATA.informative[0]] = np.nan
    fitted = bg.NaiveBayes(3).fit(one_class_only, y)
    fitted.novelty_.location[0, 0], fitted.novelty_.variance[0, 1] = np.nan, np.inf
    loaded = reloaded(fitted, path)
    assert json.loads(path.read_text(), parse_constant=pytest.fail)["version"] == 2
    np.testing.assert_array_equal(loaded.novelty_.location, fitted.novelty_.location)
    np.testing.assert_array_equal(loaded.novelty_.variance, fitted.novelty_.variance)


@pytest.mark.parametrize("k", [2, 25])
def test_the_residuals_of_training_samples_are_not_stored(k, path):
    few = y.groupby(y).head(8).index
    fitted = bg.NaiveBayes(k, scoring="correlated", calibrate=False).fit(X.loc[few], y[few])
    own = fitted.predictor_.signature.density.residuals[: len(few)]
    loaded = reloaded(fitted, path)
    stored = loaded.predictor_.signature.density.residuals
    assert not np.isclose(abs(own[:, None]), abs(stored)).all(axis=2).any()
    assert_same(fitted, loaded, X)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[: len(text) // 2], "is damaged: it is not JSON"),
        (lambda text: "", "not JSON"),
        (lambda text: "[1, 2]", "not a bayesgenes model"),
        (lambda text: '{"weights": []}', "not a bayesgenes model"),
        (lambda text: text.replace('"version":2', '"version":3'), "version 3.*Upgrade"),
        (lambda text: text.replace('"version":2', '"version":"x"'), "no format version 'x'"),
        (lambda text: text.replace('"beta":0.', '"beta":0.1'), "changed since it was saved"),
        (lambda text: text.replace('"model":{', '"other":{'), "'model' is missing"),
    ],
)
def test_bad_files_are_explained(spoil, message, path):
    bg.save_model(bg.NaiveBayes(20).fit(X, y), path)
    text = path.read_text().replace('"beta":1.0', '"beta":0.9')
    path.write_text(spoil(text))
    with pytest.raises(ValueError, match=message):
        bg.load_model(path)


def test_a_pickle_is_not_opened(path):
    path.write_bytes(pickle.dumps(bg.NaiveBayes(3).fit(X, y)))
    with pytest.raises(ValueError, match="not a bayesgenes model"):
        bg.load_model(path)


def write_with_checksum(document, path):
    content = json.dumps(document["model"], separators=(",", ":"), sort_keys=True)
    digest = hashlib.sha256(content.encode()).hexdigest()
    path.write_text(json.dumps({**document, "sha256": digest}))


def array(values, dtype="float64", shape=None):
    return {"type": "array", "dtype": dtype, "shape": shape or [len(values)], "values": values}


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        ("predictor priors", array([-0.5, 1.5]), "priors must be shares that sum to 1"),
        ("predictor priors", array([0.5, 0.25, 0.25]), r"priors has shape \(3,\)"),
        ("predictor later", 1, "'later' is missing or unknown"),
        ("predictor pool factors loadings", array([0] * 6000, shape=[1000, 6]), "loadings must"),
        ("parameters priors", nested(600), "nested too deeply"),
        ("settings model", nested(600), "must be text"),
        ("genes values", {"type": "range", "values": [0, 10**12, 1]}, "too long"),
        ("classes", array(["a" * 10**5] + [""] * 10**4, "str"), "too large"),
    ],
)
def test_nonsense_with_a_valid_checksum_is_refused(keys, value, message, path):
    document = json.loads((VERSION_1 / "average.json").read_text())
    *owners, last = keys.split()
    reduce(getitem, owners, document["model"]["classifier"])[last] = value
    write_with_checksum(document, path)
    with pytest.raises(ValueError, match=f"is damaged: .*{message}"):
        bg.load_model(path)


@pytest.mark.parametrize(("key", "value"), [("noise_", -1), ("noise_", 0), ("genes", 10**12)])
def test_a_spoilt_transform_is_refused(key, value, path):
    bg.save_model(make_pipeline(bg.LogIntensity(), bg.NaiveBayes(3)).fit(COUNTS, y), path)
    document = json.loads(path.read_text())
    (step,) = document["model"]["transforms"]
    step["learnt"]["reference_"] = [0] * 30 if key == "noise_" else 0
    (step if key in step else step["learnt"])[key] = value
    write_with_checksum(document, path)
    with pytest.raises(ValueError, match="is damaged: its LogIntensity"):
        bg.load_model(path)


def spoilings(part):
    """Spoil one value of the part at a time, in place, and yield which."""
    for key, value in list(part.items()):
        wrong = [None, "x", [1.0]]
        if isinstance(value, dict) and value["type"] == "array":
            values, shape = value["values"], value["shape"]
            wrong += [{**value, "dtype": dtype} for dtype in ("float16", "object")]
            wrong += [{**value, "shape": other} for other in (shape[::-1], [*shape, 1])]
            wrong += [array(values * 2, value["dtype"], [2 * shape[0], *shape[1:]])]
            numbers = [-1, 0, 10**6, 1e-320, 1e110, 1e308, "nan", "inf"]
            wrong += [{**value, "values": [number] * len(values)} for number in numbers]
        elif isinstance(value, dict):
            yield from spoilings(value) if value["type"] in PARTS else ()
        else:
            wrong += [-1, 0, 0.5, 10**18, 1e308, {"type": "float", "value": "nan"}]
        for part[key] in wrong:
            yield key, part[key]
        part[key] = value


@pytest.mark.parametrize("name", ["average", "correlated", "counts", "discrete"])
def test_any_spoilt_value_is_refused_or_still_gives_probabilities(name, path):
    document = json.loads((VERSION_1 / f"{name}.json").read_text())
    new = pd.DataFrame(
        json.loads((VERSION_1 / "expected.json").read_text())["samples"], dtype=float
    )
    for spoilt in spoilings(document["model"]["classifier"]["predictor"]):
        write_with_checksum(document, path)
        try:
            model = bg.load_model(path)
        except ValueError as error:
            assert "is damaged" in str(error), spoilt  # noqa: PT017
        else:
            assert np.allclose(model.predict_proba(new).sum(axis=1), 1), spoilt


def test_a_renamed_field_and_a_new_optional_one_leave_the_keys_alone(path, monkeypatch):
    old, keys = PARTS["novelty"]

    class Renamed(old):
        def __init__(self, *, middle, extra, **others):
            vars(self).update(others, middle=middle, extra=extra)

    keys = {
        **keys,
        "centre": replace(keys["centre"], attribute="middle"),
        "extra": Key("finite", optional=True),
    }
    monkeypatch.setitem(PARTS, "novelty", (Renamed, keys))
    bg.save_model(bg.load_model(VERSION_1 / "counts.json"), path)
    before, after = (
        json.loads(file.read_text())["model"]["classifier"]["novelty"]
        for file in (VERSION_1 / "counts.json", path)
    )
    assert after == {**before, "extra": None}


def test_what_could_not_be_loaded_is_not_saved(path):
    fitted = bg.NaiveBayes(3).fit(X, y)
    fitted.predictor_.priors[0] = np.nan
    with pytest.raises(ValueError, match=r"Cannot store this NaiveBayes: .*priors"):
        bg.save_model(fitted, path)


def test_an_unknown_type_is_not_imported(path):
    bg.save_model(bg.NaiveBayes(3).fit(X, y), path)
    document = json.loads(path.read_text().replace('"novelty","genes"', '"this.s","genes"'))
    write_with_checksum(document, path)
    with pytest.raises(ValueError, match=r"'this\.s' is missing or unknown"):
        bg.load_model(path)
    assert "this" not in sys.modules


def test_an_indented_file_still_opens(path):
    fitted = bg.NaiveBayes(3).fit(X, y)
    bg.save_model(fitted, path)
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True), "utf-8-sig")
    assert_same(fitted, bg.load_model(path), X)


# These files stand for users' saved models. If one fails, mend the reader: never write them anew.
@pytest.mark.parametrize("name", ["average", "correlated", "counts", "discrete", "quantile"])
def test_version_1_files_give_their_recorded_probabilities(name):
    recorded = json.loads((VERSION_1 / "expected.json").read_text())
    new = pd.DataFrame(recorded["samples"], dtype=float)
    model = bg.load_model(VERSION_1 / f"{name}.json")
    np.testing.assert_allclose(model.predict_proba(new), recorded[name], rtol=1e-9)


def test_a_version_2_file_with_a_design_gives_its_recorded_probabilities():
    recorded = json.loads((VERSION_1.with_name("version_2") / "expected.json").read_text())
    model = bg.load_model(VERSION_1.with_name("version_2") / "adjusted.json")
    found = model.predict_proba(pd.DataFrame(recorded["samples"]), **recorded["design"])
    np.testing.assert_allclose(found, recorded["adjusted"], rtol=1e-9)


def test_a_version_2_file_with_states_gives_its_recorded_probabilities():
    model = bg.load_model(VERSION_1.with_name("version_2") / "states.json")
    # The gene was seen in all ten samples of the second class, and in none of the first.
    found = model.predict_proba(np.full((1, 3), np.nan))
    np.testing.assert_allclose(found, [[10.5 / 11, 0.5 / 11]], rtol=1e-9)


def test_an_adapted_short_list_of_version_2_gives_its_recorded_probabilities():
    folder = VERSION_1.with_name("version_2")
    recorded = json.loads((folder / "adapted_expected.json").read_text())
    found = bg.load_model(folder / "adapted.json").predict_proba(pd.DataFrame(recorded["samples"]))
    np.testing.assert_allclose(found, recorded["adapted"], rtol=1e-9)


def test_recorded_files_hold_every_part():
    text = "".join(file.read_text() for file in VERSION_1.parents[1].glob("*/version_*/*.json"))
    assert [word for word in PARTS if f'"type":"{word}"' not in text] == []
