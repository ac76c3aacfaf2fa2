"""Files in version_2 were written by ``python test_recorded.py``, and must open for ever."""

import json
from pathlib import Path

import numpy as np
import pytest

import bayesgenes as bg

FOLDER = Path(__file__).with_name("version_2")
X = np.cos(np.arange(24 * 5) ** 2.0).reshape(24, 5)
DESIGN = {"covariates": np.sin(np.arange(24.0)), "batches": np.arange(24) % 2}
SIGNAL = X[:, 0] + X[:, 1] / 2 + DESIGN["covariates"]


def answers(model):
    of_link = getattr(model, "predict_interval", None) or model.predict_survival
    return np.asarray(of_link(X, 0.8, **DESIGN))[:4].ravel().tolist()


@pytest.mark.parametrize("name", ["regressor", "survival"])
def test_a_recorded_model_predicts_as_it_did(name):
    expected = json.loads((FOLDER / "answers.json").read_text())[name]
    assert answers(bg.load_model(FOLDER / f"{name}.json")) == pytest.approx(expected, rel=1e-9)


if __name__ == "__main__":
    times = bg.Survival(np.exp(-SIGNAL), np.arange(24) % 3 > 0)
    models = {
        "regressor": bg.ModelAverageRegressor().fit(X, SIGNAL, **DESIGN),
        "survival": bg.ModelAverageSurvival(k=2).fit(X, times, **DESIGN),
    }
    FOLDER.mkdir()
    for name, model in models.items():
        bg.save_model(model, FOLDER / f"{name}.json")
    (FOLDER / "answers.json").write_text(json.dumps({k: answers(m) for k, m in models.items()}))
