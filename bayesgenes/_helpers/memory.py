"""Refuse work that cannot fit in memory before it starts."""

import psutil

# Less than this is not worth asking the system about.
SMALL = 2**28


def require_memory(n_bytes: float, purpose: str) -> None:
    if n_bytes >= SMALL and n_bytes >= (free := psutil.virtual_memory().available):
        raise MemoryError(
            f"{purpose} needs {n_bytes / 1e9:,.1f} GB, and only "
            f"{free / 1e9:,.1f} GB is free. Use fewer genes or "
            "samples, or the default model and scoring, which read a block of genes at a time."
        )
