"""Storing results and writing reports."""
