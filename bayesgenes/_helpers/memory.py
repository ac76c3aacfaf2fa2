"""Refuse work that cannot fit in memory before it starts, and let freed blocks be used again."""

import numpy as np
import psutil

# Less than this is not worth asking the system about.
SMALL = 2**28

# glibc hands freed memory back unless it is under twice the largest block yet freed, up to 32 MiB
# (see M_MMAP_THRESHOLD in mallopt(3)). Faulting it in for each block of genes would take as long
# as the arithmetic. This one is never touched, so it costs nothing.
np.empty(31 * 2**20, np.uint8)


def require_memory(n_bytes: float, purpose: str) -> None:
    if n_bytes >= SMALL and n_bytes >= (free := psutil.virtual_memory().available):
        raise MemoryError(
            f"{purpose} needs {n_bytes / 1e9:,.1f} GB, and only "
            f"{free / 1e9:,.1f} GB is free. Use fewer genes or "
            "samples, or the default model and scoring, which read a block of genes at a time."
        )
