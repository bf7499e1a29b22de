"""What drift is measured with, below the estimators.

``summary`` bins the training rows and new ones alike, ``shift`` compares the two sets of counts,
and ``watch`` does so for a sample of each batch that is predicted.
"""
