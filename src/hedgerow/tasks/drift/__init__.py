"""What drift is measured with, below the estimators.

``summary`` bins the training rows and new ones alike, ``left_out`` adds the rows without a label,
``shift`` compares the counts, and ``watch`` does so for a sample of each batch that is predicted.
``categories`` compares many categories one by one.
"""
