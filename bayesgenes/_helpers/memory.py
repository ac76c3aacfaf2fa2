"""Refuse work that cannot fit in memory before it starts."""

import psutil

# Less than this is not worth asking the system about.
SMALL = 2**28


def fits(n_bytes: float) -> bool:
    return n_bytes < SMALL or n_bytes < psutil.virtual_memory().available


def require_memory(n_bytes: float, purpose: str) -> None:
    if not fits(n_bytes):
        raise MemoryError(
            f"{purpose} needs {n_bytes / 1e9:,.1f} GB, and only "
            f"{psutil.virtual_memory().available / 1e9:,.1f} GB is free. Use fewer genes or "
            "samples, or the default model and scoring, which read a block of genes at a time."
        )
