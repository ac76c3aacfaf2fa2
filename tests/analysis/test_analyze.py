import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline

import bayesgenes as bg
from bayesgenes.analysis import significance
from bayesgenes.analysis.leaks import refuse_outcome_copies
from bayesgenes.analysis.methods import methods
from bayesgenes.data.dataset import as_frame
from bayesgenes.design.study import check
from bayesgenes.models.gaussian import GaussianFit

STRONG = bg.simulate(n_samples=40, n_genes=60, n_informative=4, effect=2.5)
X, y = STRONG.X, STRONG.y
IS_B = (y == "B").to_numpy()[:, None]
NOISE = pd.DataFrame(np.random.default_rng(1).normal(size=X.shape), X.index, X.columns)
COUNTS = pd.DataFrame(np.random.default_rng(0).poisson(np.exp(X + 3)), X.index, X.columns)


@pytest.fixture(autouse=True)
def fewer_permutations(monkeypatch):
    monkeypatch.setattr(significance, "GENE_PERMUTATIONS", 99)
    monkeypatch.setattr(significance, "COSTLY_PERMUTATIONS", 99)
    monkeypatch.setattr(significance, "SET_PERMUTATIONS", 49)


def analyze(*parts, cv=4, n_jobs=1, batches=None, **options):
    return bg.analyze(bg.Dataset(*parts, batches=batches), cv=cv, n_jobs=n_jobs, **options)


def test_a_strong_signal_is_found_with_its_genes():
    found = analyze(X, y)
    assert "There is a clear signal." in found.summary()
    assert set(found.confirmed_genes) == set(STRONG.informative)
    assert found.genes.loc[found.confirmed_genes, "in_model"].all()
    assert isinstance(found.model, bg.ModelAverage)
    assert found.validation.error <= 0.1
    assert "threshold (α = 0.01), repeated over all samples" in methods(found)


def test_the_posterior_is_that_of_the_function():
    values = X.assign(flat=1.0, marker=X.iloc[:, 0] + 30 * IS_B[:, 0])
    found, own = analyze(values, y).posterior, bg.posterior(values, y, model="factors")
    pd.testing.assert_frame_equal(found.to_frame(), own.to_frame())
    pd.testing.assert_frame_equal(found.top_sets, own.top_sets)
    pd.testing.assert_series_equal(found.size, own.size, atol=1e-12)
    assert found.summary() == own.summary()


def test_noise_is_called_noise():
    found = analyze(NOISE, y)
    assert "There is little or no signal." in found.summary()
    assert "No single gene holds up." in found.summary()
    honest, leaky = found.curves
    assert leaky.error[10] < honest.error[10] - 0.1


def test_many_weak_genes_are_a_signal_too():
    # Every gene gets the same modest difference, so that none stands out.
    exact = NOISE - NOISE.groupby(y).transform("mean")
    found = analyze(exact / exact.std() + 0.6 * IS_B, y)
    assert found.signal.p_gene > 0.5
    assert found.signal.found


def test_a_few_typos_and_gaps_do_not_hide_many_weak_genes():
    exact, cells = NOISE - NOISE.groupby(y).transform("mean"), np.eye(*NOISE.shape, dtype=bool)
    spoilt = (exact / exact.std() + 0.6 * IS_B).mask(cells, 500).mask(cells[::-1])
    assert analyze(spoilt, y).signal.p_set == 1 / 50


def test_six_samples_cannot_show_even_a_perfect_separation():
    six = y.groupby(y).head(3).index
    found = analyze((NOISE + 10 * IS_B).loc[six], y[six])
    assert "too few samples to tell" in found.summary()


@pytest.mark.parametrize("name", ["log-intensity", "library-size", "quantile"])
@pytest.mark.filterwarnings("ignore:Over a quarter", "ignore:X looks like raw")
def test_the_transform_is_learnt_inside_each_fold(name):
    values = COUNTS.mask(NOISE > 2) + 0.5
    found = analyze(values, y, transform=name)
    expected = bg.cross_validate(found.model, values, y, cv=4, n_jobs=1)
    pd.testing.assert_frame_equal(found.validation.probabilities, expected.probabilities, atol=1e-9)
    one_size = make_pipeline(found.model[0], bg.NaiveBayes(5, calibrate=False))
    assert found.curves[0].table["log_loss"][5] == pytest.approx(
        bg.cross_validate(one_size, values, y, cv=4, n_jobs=1).log_loss
    )


def test_counts_are_transformed_unless_the_model_reads_them():
    found = analyze(COUNTS, y)
    assert found.settings["transform"] == "LibrarySize()"
    assert "raw counts" in found.summary()
    assert (found.model.predict(COUNTS * 5) == y).mean() > 0.9
    assert analyze(COUNTS, y, model="counts", k=4).settings["transform"] == "none"


def test_a_warning_is_given_once_and_kept():
    with pytest.warns(UserWarning, match="raw counts") as caught:
        found = analyze(COUNTS, y, transform="none", k=4)
    assert len(caught) == 1
    assert str(caught[0].message) in found.notes


def test_repeated_arrays_of_a_patient_are_no_signal():
    patients = pd.Series(y + (y.groupby(y).cumcount() // 4).astype(str))
    copies = NOISE.groupby(patients).transform("first") + 0.1 * NOISE
    assert analyze(copies, y, k=10).signal.found
    found = analyze(copies, y, patients, k=10)
    assert not found.signal.found
    assert found.validation.error > 0.2


def test_pairs_uncover_what_differences_between_patients_hide():
    patients = y.groupby(y).cumcount()
    values = NOISE + 20 * NOISE.iloc[::-1].to_numpy()[patients]
    values.iloc[:, :1] += 3 * IS_B
    assert list(analyze(values, y, patients, k=3).confirmed_genes) == [X.columns[0]]


@pytest.mark.filterwarnings("ignore:batches is partly confounded")
def test_a_batch_effect_is_not_taken_for_a_class_difference():
    batches = (y == "B") ^ (y.groupby(y).cumcount() < 3)
    values = NOISE + 5 * batches.to_numpy()[:, None] * (np.arange(60) >= 30)
    assert analyze(values, y, k=5).signal.found
    found = analyze(values, y, batches=batches, k=5)
    assert not found.signal.found
    assert found.across_batches.baseline == pytest.approx(6 / 40)
    assert found.across_batches.error.estimate > 0.3
    assert "confounded" in found.summary()

    values.iloc[:, :1] += 3.5 * IS_B
    assert list(analyze(values, y, batches=batches, k=5).confirmed_genes) == [X.columns[0]]


def test_a_bad_array_is_named():
    data = bg.simulate(n_samples=40, n_genes=300, bad_arrays=1)
    found = bg.analyze(data, cv=3, k=5, n_jobs=1)
    assert "1 sample looks bad" in found.summary()
    assert list(found.predictions.query("bad_array").index) == list(data.bad_samples)


def test_order_workers_and_sparseness_change_nothing():
    first = analyze(COUNTS, y)
    shuffled = COUNTS.iloc[::-1, ::-1]
    stored = as_frame(sparse.csc_array(shuffled.to_numpy(float)), shuffled.index, shuffled.columns)
    second = analyze(stored, y, n_jobs=2)
    pd.testing.assert_frame_equal(first.genes, second.genes)
    pd.testing.assert_frame_equal(first.predictions, second.predictions.loc[X.index])


def test_tuning_options_reach_naive_bayes_and_the_report():
    found = analyze(X, y, k=2, scoring="correlated", search="annealing", outliers=None, cv=2)
    assert found.model.k_ == len(found.selection.genes) == 2
    assert found.model.settings_.items() <= found.settings.items()
    page, used = found.to_html(), found.genes.index[found.genes["in_model"]]
    assert "The search on all samples" in page
    assert f"The classifier uses {len(used)} genes: {', '.join(used)}." in page


def test_a_gene_seen_in_one_sample_does_not_stop_the_analysis():
    found = analyze(X.assign(rare=np.eye(40)[0]), y)
    assert found.signal.found
    assert [curve.leaky for curve in found.curves] == [False, True]


def test_blank_arrays_look_bad():
    spoilt = X.copy()
    spoilt.iloc[0], spoilt.iloc[1] = np.nan, 0
    found = analyze(spoilt, y)
    assert "2 samples look bad. Every value is missing or zero in s01, s02." in found.summary()
    assert found.predictions["bad_array"].tolist() == [True] * 2 + [False] * 38


def test_a_clear_signal_in_a_rare_class_is_explained_by_the_balanced_error():
    kept = y.index[y == "A"].append(y.index[y == "B"][:4])
    summary = analyze((NOISE + 3 * IS_B).loc[kept], y[kept]).summary()
    assert "There is a clear signal." in summary
    assert "its balanced error is 0%, against 50% for guessing" in summary


def test_annotation_follows_genes_that_were_sorted_and_filtered():
    data = bg.Dataset(X, y, genes=pd.DataFrame({"name": X.columns}, X.columns))
    genes = bg.analyze(replace(data, X=X.iloc[:, :9:-1]), k=3, cv=2, n_jobs=1).genes
    assert genes["name"].tolist() == genes.index.tolist()
    with pytest.raises(TypeError, match="X must be a DataFrame"):
        bg.Dataset(X.to_numpy(), y)


def test_forced_genes_are_in_the_model():
    forced = X.columns.difference(STRONG.informative)[:2]
    found = analyze(X, y, scoring=bg.WithPrior("evidence", include=list(forced)))
    assert found.genes.loc[forced, "in_model"].all()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (replace(STRONG, y=None), {}, "no classes"),
        (bg.Dataset(X[:4], pd.Series(list("aabb"), X.index[:4])), {}, "Too few samples.*a 2, b 2"),
        (replace(STRONG, groups=pd.Series(np.arange(40) % 3, X.index)), {}, "in 3 group"),
        (replace(STRONG, batches=y), {}, "wholly confounded"),
        (STRONG, {"transform": "sqrt"}, "transform must be one of auto, none"),
        (STRONG, {"transform": np.log}, "transform must be one of auto, none"),
        (STRONG, {"k": 61}, "above the number of genes"),
    ],
)
def test_refusals_name_the_cause(data, options, message):
    with pytest.raises(ValueError, match=message):
        bg.analyze(data, **options)


def test_a_bare_matrix_is_refused():
    with pytest.raises(TypeError, match=r"bg\.Dataset\(X, y\)"):
        bg.analyze(X)


def test_depth_that_follows_the_class_is_shown_and_is_no_signal():
    rng = np.random.default_rng(0)
    means = np.where(IS_B, 1, 5) * rng.lognormal(0, 2, 400) * rng.gamma(20, 0.05, (40, 400))
    found = analyze(pd.DataFrame(rng.poisson(means), X.index), y)
    assert not found.signal.found
    assert found.genes["q_value"].min() > 0.05
    assert found.validation.error > 0.3
    depths = re.search(r"depth by class, in reads: A ([\d,]+) .*; B ([\d,]+) ", found.to_html())
    deep, shallow = (int(depth.replace(",", "")) for depth in depths.groups())
    assert deep / shallow == pytest.approx(5, rel=0.1)
    assert "thinned at random" in methods(found)


def test_the_counts_model_does_not_classify_by_depth():
    rng = np.random.default_rng(0)
    means = np.where(IS_B, 1, 5) * rng.lognormal(3, 1, 40) * rng.gamma(20, 0.05, (40, 40))
    found = analyze(pd.DataFrame(rng.poisson(means), X.index), y, model="counts", cv=2)
    assert found.validation.error > 0.3


@pytest.mark.parametrize("model", ["gaussian", "counts"])
def test_reference_genes_reach_the_transform_or_the_model(model):
    means = 500 * np.where(IS_B & (np.arange(24) >= 3), 3, 1)
    panel = pd.DataFrame(np.random.default_rng(0).poisson(means), X.index)
    found = analyze(panel, y, model=model, reference_genes=[0, 1, 2], k=3, cv=2)
    assert set(found.confirmed_genes) == set(range(3, 24))


@pytest.mark.parametrize("codes", [(0, 1), (2.5, -7), (np.nan, 1)])
@pytest.mark.parametrize("genes", [NOISE, COUNTS // 20])
def test_a_copy_of_the_outcome_is_refused_by_name(genes, codes):
    with pytest.raises(ValueError, match=r"'status'.*copy of the outcome.*trusted_genes="):
        analyze(genes.assign(status=np.where(y == "A", *codes)), y)


def test_real_markers_and_lucky_genes_are_no_copies_of_the_outcome():
    rng = np.random.default_rng(0)
    refuse_outcome_copies(check(COUNTS.assign(XIST=(y == "B") * rng.poisson(900, 40)), y), ())
    rare, six = rng.poisson(0.4, (6, 3000)), np.repeat([0, 1], 3)
    assert (six == rare.T).all(axis=1).any()
    refuse_outcome_copies(check(rare, six), ())
    found = analyze(NOISE.assign(status=y == "B"), y, trusted_genes=["status"], k=1, cv=2)
    assert list(found.confirmed_genes) == ["status"]


@pytest.mark.parametrize("saved", [NOISE.round(1), NOISE + 0.01 * X])
def test_near_copies_of_samples_stay_together(saved):
    twice = pd.concat([NOISE, saved.add_suffix("b", axis=0)])
    found = analyze(twice, pd.Series([*y, *y], twice.index), k=10)
    assert "40 groups" in found.summary()
    assert "near copies" in found.summary()
    assert not found.signal.found
    assert found.validation.error > 0.3


def test_a_model_that_cannot_be_stored_leaves_a_report_and_no_older_model(tmp_path):
    class Density:
        def __init__(self, predictive):
            self.genes, self.log_density = predictive.genes, predictive.log_density

    class MyFit(GaussianFit):
        def predictive(self, genes):
            return Density(super().predictive(genes))

    class MyModel(bg.Gaussian):
        def fit(self, training):
            return MyFit(**vars(super().fit(training)))

    (tmp_path / "model.json").write_text("older")
    with pytest.warns(UserWarning, match="There is no model.json.*custom code"):
        analyze(X, y, model=MyModel(), k=2, cv=2).save(tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == {
        "genes.tsv", "predictions.tsv", "report.html",
    }  # fmt: skip
    assert "There is no model.json" in (tmp_path / "report.html").read_text("utf-8")
