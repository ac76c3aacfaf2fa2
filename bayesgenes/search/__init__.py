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


def search_for(search: Any, additive: bool) -> Search:
    """Return the search that a name or an object stands for, given the kind of score."""
    search = by_name("search", search, {"auto": TopK if additive else Floating, **SEARCHES})
    remedy = "It is called as search(objective, sizes, rng)."
    return completed(required("search", search, "__call__", remedy), Search)
