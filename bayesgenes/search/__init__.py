"""How the best gene set is found."""

from collections.abc import Callable
from typing import Any

from bayesgenes._helpers.names import by_name
from bayesgenes._helpers.protocols import completed, required
from bayesgenes.search.annealing import Annealing
from bayesgenes.search.exhaustive import Exhaustive
from bayesgenes.search.floating import Floating
from bayesgenes.search.greedy import Greedy
from bayesgenes.search.protocol import Search
from bayesgenes.search.top_k import TopK

SEARCHES: dict[str, Callable[[], Search]] = {
    "top-k": TopK,
    "greedy": Greedy,
    "floating": Floating,
    "annealing": Annealing,
    "exhaustive": Exhaustive,
}


def search_for(search: Any, additive: bool, preferred: str | None = None) -> Search:
    """Return the search that a name or an object stands for, given the kind of score."""
    automatic = SEARCHES[preferred or ("top-k" if additive else "floating")]
    search = by_name("search", search, {"auto": automatic, **SEARCHES})
    remedy = "It is called as search(objective, sizes, rng)."
    return completed(required("search", search, "__call__", remedy), Search)
