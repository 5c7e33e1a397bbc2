"""Stable special functions, small solves and the one Newton loop."""
