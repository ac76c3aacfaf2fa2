from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other():
    """Imports inside functions and under TYPE_CHECKING count, and so does a package's own."""
    graph, order = grimp.build_graph("bayesgenes", cache_dir=None), TopologicalSorter()
    for module in graph.modules:
        order.add(module, *graph.find_modules_directly_imported_by(module))
    assert set(order.static_order()) == graph.modules  # a cycle raises an error that lists it
