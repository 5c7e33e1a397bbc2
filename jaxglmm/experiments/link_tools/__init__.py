"""Checking, testing and learning a link."""
