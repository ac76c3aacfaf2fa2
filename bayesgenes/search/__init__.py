"""How the best gene set is found."""

from collections.abc import Callable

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
