"""The ``pack`` and ``unpack`` functions of each kind of model."""
