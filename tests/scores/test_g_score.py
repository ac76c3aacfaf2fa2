import numpy as np
import pytest

import bayesgenes as bg


@pytest.mark.parametrize(
    ("values", "y", "expected"),
    [
        ([0, 1, 2, 4, 6, 8], "aaabbb", 5 / 3),
        ([0, 1, 2, 4, 6, 8, np.nan, np.nan], "aaabbbcc", 5 / 3),
        ([0, 1, 2, 4, 6, 8, 1, 1], "aaabbbcc", (9 * 5 / 3 + 6 * 0 + 6 * 5 / 2) / 21),
    ],
)
def test_worked_examples(values, y, expected):
    found = bg.select(np.c_[values], list(y), k=1, scoring="g-score", outliers=None)
    assert found.score == pytest.approx(expected, rel=1e-2 if "c" in y else 1e-12)
