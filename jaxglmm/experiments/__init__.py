"""Work that takes many fits: resamples, resplits, scans and simulations."""
