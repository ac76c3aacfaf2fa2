"""Run a PyTensor graph as a list of NumPy calls.

On arrays of thousands of cells NumPy keeps up with PyTensor's C, which takes a minute to compile.
PyTensor's own Python mode spends several times as long on checks as on arithmetic.
"""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from operator import itemgetter
from pydoc import locate
from typing import Any

import numpy as np
import pytensor
from pymc.logprob.utils import local_remove_check_parameter
from pytensor import scalar
from pytensor.graph import Constant, clone_replace, graph_inputs, rewrite_graph
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i

_lock = threading.RLock()
_REWRITES: dict[str, Any] = {
    "include": ["merge", "ShapeOpt", "canonicalize", "stabilize", "specialize"],
    # These make operations that NumPy lacks, or undo the sharing of a gradient's products.
    "exclude": ["local_pow_to_nested_squaring", "local_mul_canonizer", "local_greedy_distributor"],
    "extra_rewrites": [(in2out(local_remove_check_parameter), 0.05)],
}


@contextmanager
def exclusively() -> Iterator[None]:
    """Keep other threads from PyTensor, and it from asking for a BLAS that nothing here needs."""
    with _lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
        yield


class Program:
    """A function from the values of ``moving`` and ``fixed`` to those of ``outputs``."""

    @exclusively()
    def __init__(self, moving: list[Any], fixed: list[Any], outputs: Any) -> None:
        inputs = [variable.type() for variable in moving + fixed]
        outputs = clone_replace(outputs, dict(zip(moving + fixed, inputs, strict=True)))
        outputs = rewrite_graph(outputs, **_REWRITES)
        self._roots = [root for root in graph_inputs(outputs) if root not in inputs]
        calls = [call for node in toposort(outputs) for call in _calls(node)]
        last_use = {x: made for _, reads, made in calls for x in reads} | dict.fromkeys(outputs)
        place = {variable: i for i, variable in enumerate(inputs + self._roots)}
        self._steps, self._moving_steps, moved = [], [], set(inputs[: len(moving)])
        spare: list[int] = []  # places that are done with: writing there frees their memory
        for function, reads, made in calls:
            # Only an input is sure to keep its shape: that of a selection depends on the values.
            moves = not (moved.isdisjoint(reads) or (function is np.shape and reads[0] in inputs))
            place[made] = spare.pop() if moves and spare else len(place)
            self._steps.append((function, _getter([place[x] for x in reads]), place[made]))
            if moves:
                moved.add(made)
                self._moving_steps.append(self._steps[-1])
            spare += {place[x] for x in reads if x in moved and last_use[x] is made}
        self._outputs = [place[output] for output in outputs]

    def given(self, *fixed: Any, rng: Any = None) -> Callable[..., list[Any]]:
        """Return a function of the moving values, whose shapes must stay the same.

        What does not depend on those values is computed in the first call alone.
        """
        rest = [*fixed, *(_value_of(root, rng) for root in self._roots), *[None] * len(self._steps)]
        values: list[Any] = []

        def run(*moving: Any) -> list[Any]:
            steps = self._moving_steps if values else self._steps
            values[: len(moving)] = moving if values else [*moving, *rest]
            for function, read, write in steps:
                values[write] = function(*read(values))
            return [values[i] for i in self._outputs]

        return run


def _getter(places: list[int]) -> Any:
    """Return what takes these places of a list, as a sequence."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


def _value_of(root: Any, rng: Any) -> Any:
    if isinstance(root.type, RandomType):
        return rng.spawn(1)[0]
    return root.data if isinstance(root, Constant) else root.get_value()


def _calls(node: Any) -> list[tuple[Callable[..., Any], list[Any], Any]]:
    """Return the calls that do a node's work: each one's function, arguments and result."""
    op, reads, first = node.op, node.inputs, node.outputs[0]
    if isinstance(op, Shape | Shape_i):
        take = np.array if isinstance(op, Shape) else lambda shape: np.int64(shape[op.i])
        return [(np.shape, reads, node), (take, [node], first)]
    if function := _in_numpy(op, first.type):
        if function in (np.add, np.multiply):  # small operands are combined first
            reads = sorted(reads, key=lambda x: -sum(x.type.broadcastable))
        if len(reads) > 2 == getattr(function, "nin", 0):
            pair = partial(function, dtype=first.dtype)
            return [(lambda *values: reduce(pair, values), reads, first)]
        return [(function, reads, first)]

    def perform(*values: Any) -> list[Any]:
        storage: list[list[Any]] = [[None] for _ in node.outputs]
        op.perform(node, values, storage)
        return [value for (value,) in storage]

    parts = [(itemgetter(i), [node], output) for i, output in enumerate(node.outputs)]
    # IfElse goes by its name, because its module differs between PyTensor 2 and 3.
    if not isinstance(op, Elemwise | HasInnerGraph) and type(op).__name__ != "IfElse":
        return [(perform, reads, node), *parts]
    inputs = [variable.type() for variable in reads]  # Python cannot, or would loop over every cell
    outputs = node.op.make_node(*inputs).outputs
    compiled = pytensor.function(inputs, outputs, on_unused_input="ignore")
    return [(exclusively()(compiled), reads, node), *parts]


def _in_numpy(op: Any, result: Any) -> Any:
    """Return the function of NumPy or SciPy that does an operation, or None."""
    match op.scalar_op if isinstance(op, Elemwise) else op:
        case DimShuffle(drop=drop, shuffle=shuffle, new_order=new):
            order = [*drop, *shuffle]
            index = (0,) * len(drop) + tuple(None if i == "x" else slice(None) for i in new)
            if order == sorted(order):
                return itemgetter(index)
            return lambda x: x.transpose(order)[index]
        case Sum(axis=axis):
            return partial(np.add.reduce, axis=axis, dtype=result.dtype)
        case Dot():
            return np.dot
        case scalar.Cast():
            return partial(np.asarray, dtype=result.dtype)
        case scalar.Softplus():
            return partial(np.logaddexp, 0.0)
        case scalar.ScalarOp() as named if spec := getattr(named, "nfunc_spec", None):
            return locate(spec[0] if "." in spec[0] else f"numpy.{spec[0]}")
    return None
