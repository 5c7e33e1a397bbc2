"""A model without estimates: its checked rows, its labels and its options."""
