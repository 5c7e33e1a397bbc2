"""Tests, intervals and measures that go beyond a fit's coefficient table."""
