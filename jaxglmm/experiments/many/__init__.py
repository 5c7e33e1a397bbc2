"""One model on many tables or responses."""
