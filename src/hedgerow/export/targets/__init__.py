"""The export targets. Each has a module, and an entry in this table."""

from hedgerow.export.targets import c, csharp, onnx_graph, pmml, python, sql

TARGETS = {
    "sql": sql.TARGET,
    "python": python.TARGET,
    "c": c.SOURCE,
    "native": c.LIBRARY,
    "csharp": csharp.TARGET,
    "onnx": onnx_graph.TARGET,
    "pmml": pmml.TARGET,
}
