"""Pictures of models. Graphviz and matplotlib, the ``plot`` extra, load only when used."""
