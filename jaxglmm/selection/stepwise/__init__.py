"""Stepwise selection of a GLM's terms."""
