"""Functions of a model and its estimates: tests, intervals, predictions and measures."""
