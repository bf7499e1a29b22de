"""The scorecard: its lines, how they are chosen and given points, and how they are printed."""
