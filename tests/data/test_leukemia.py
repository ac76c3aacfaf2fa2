from pathlib import Path

from scipy import stats

import bayesgenes as bg


def test_a_t_test_finds_abl1():
    data = bg.datasets.leukemia()
    t = stats.ttest_ind(data.X[data.y == "BCR/ABL"], data.X[data.y == "NEG"]).statistic
    assert set(data.X.columns[t.argsort()[-3:]]) == {"1636_g_at", "39730_at", "1635_at"}
    assert data.X.index[0] == "01005"
    assert data.samples.index.equals(data.X.index)
    assert data.genes.index.equals(data.X.columns)


def test_the_genes_that_tell_the_sexes_apart_have_symbols_of_the_y_chromosome():
    data = bg.datasets.leukemia(symbols=True)
    assert list(data.genes["id"]) == list(bg.datasets.leukemia().X.columns)
    means = data.X.groupby(data.samples["sex"]).mean()
    male = (means.loc["M"] - means.loc["F"]).nlargest(2).index
    assert set(male) == {"41214_at (RPS4Y1)", "38355_at (DDX3Y)"}


def test_the_files_are_small_and_carry_their_licence():
    folder = Path(bg.datasets.__file__).parent
    assert sum(path.stat().st_size for path in folder.glob("leukemia*")) < 2_000_000
    assert "Artistic License 2.0" in (folder / "LICENSE.txt").read_text()
