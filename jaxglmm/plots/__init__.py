"""Plots of tables and results. Each takes optional matplotlib axes and returns them."""
