"""Adjusting each neighbour's target for how it differs from a row, as a valuer adjusts a sale.

::

    worth(row) = the sum, over the features, of the amount that a schedule gives the row's value
    prediction = the mean, over the neighbours, of target + worth(row) - worth(neighbour)

``schedules`` has the amounts, ``fit`` learns them, and ``table`` lists them. ``tuning.adjusting``
decides whether to use them.
"""
