from graphlib import TopologicalSorter

import grimp

# TO BE REMOVED: the imports that still close a cycle. Add none.
IGNORED = {
    ("bayesgenes.analysis.result", "bayesgenes.analysis.findings"),
    ("bayesgenes.analysis.result", "bayesgenes.analysis.report"),
}


def test_no_modules_import_each_other():
    """Imports inside functions and under TYPE_CHECKING count, and so does a package's own."""
    graph, order = grimp.build_graph("bayesgenes", cache_dir=None), TopologicalSorter()
    for module in graph.modules:
        imported = graph.find_modules_directly_imported_by(module)
        order.add(module, *(other for other in imported if (module, other) not in IGNORED))
    assert set(order.static_order()) == graph.modules  # a cycle raises an error that lists it
