"""The quantised scan: the search method for many columns.

Read ``scan`` first, and then ``kernel``. ``quantizer`` turns rows into integer codes, guided by
``cost_model``. ``packing`` lays the codes out, ``building`` does both for all the points, and
``pending`` holds the points that passed. ``stored`` puts a scan in a file.
"""
