"""The quantised scan: the search method for many columns.

Read ``scan`` first, and then ``kernel``. ``quantizer`` turns rows into integer codes, guided by
``cost_model``. ``packing`` lays the codes out, and ``pending`` holds the points that passed.
"""
