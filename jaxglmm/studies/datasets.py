"""Data that ships with the package."""

from importlib.resources import files

import pandas as pd


def wisconsin() -> pd.DataFrame:
    """The Wisconsin Breast Cancer (Original) data, collected and labelled by Dr. William H. Wolberg.

    Returns:
        699 samples, each with its `id`, `group`, `diagnosis` and nine scores from 1 to 10. The 16 missing
        `bare_nuclei` stay missing.
    """
    with (files(__package__) / "data" / "wisconsin.csv").open(encoding="utf-8") as file:
        return pd.read_csv(file)
