"""Whether new rows have drifted away from those that a model was trained on.

``summary`` bins the training rows and new ones alike, and ``left_out`` adds the rows that had no
label. ``shift`` and ``categories`` test the counts for a change. ``watch`` does so for a sample of
each batch that is predicted, and ``measure`` for a whole table, with the figures of ``leaves``.
``outcome`` tests whether labelled rows still turn out as predicted, given ``calibration``.
"""
