"""Resplit studies, link scans, simulation studies and the three worked analyses."""
