"""What users call and get back: `Model`, `Fit` and their summaries."""
