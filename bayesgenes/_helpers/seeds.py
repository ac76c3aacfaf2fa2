"""Random streams that do not depend on the order in which work is done."""

import numpy as np

RandomState = int | np.random.Generator | np.random.RandomState | None


def as_seed(random_state: RandomState) -> int:
    """Turn any ``random_state`` into one integer, drawing it if need be."""
    if isinstance(random_state, int | np.integer):
        if random_state < 0:
            raise ValueError(f"random_state must not be negative; got {random_state}.")
        return int(random_state)
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if not isinstance(random_state, np.random.Generator | None):
        raise ValueError(
            f"random_state must be a whole number, a NumPy Generator or None; got {random_state!r}."
        )
    return int(np.random.default_rng(random_state).integers(2**31))


def stream(seed: int, *task: int) -> np.random.Generator:
    """Return the generator of one task, independent of every other task's."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=task))
