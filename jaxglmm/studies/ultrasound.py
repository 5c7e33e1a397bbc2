"""Breast ultrasound cohorts: the published BrEaST workbook, and a simulated one.

BrEaST is by Pawłowska et al. (2024), The Cancer Imaging Archive, DOI 10.7937/9WKK-Q141, CC BY 4.0.
"""

import re
from os import PathLike
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..design.factors import listing
from ..design.tables.files import read_table
from ..experiments.preparation import pool_readers
from ..model.checks import Seed, as_seed

NOT_AVAILABLE = "not available"

# The workbook's columns, each with the finding that its indicators are measured against.
_DESCRIPTORS = {
    "Shape": "oval",
    "Margin": None,
    "Echogenicity": "anechoic",
    "Posterior_features": "no",
    "Halo": "no",
    "Calcifications": "no",
    "Skin_thickening": "no",
}
_CLINICAL = {"Tissue_composition": "homogeneous: fat", "Signs": "no", "Symptoms": "no"}
_CATEGORIES = ["1", "2", "3", "4a", "4b", "4c", "5"]

# Simulated findings: the shift of a malignant mass's latent value, and the cuts between the levels.
_SIMULATED_DESCRIPTORS = {
    "irregular_shape": (1.0, [0.3]),
    "not_parallel": (0.7, [0.8]),
    "indistinct_margin": (0.6, [0.2]),
    "angular_margin": (0.5, [1.0]),
    "microlobulated_margin": (0.3, [0.9]),
    "spiculated_margin": (1.1, [1.5]),
    "echogenic_halo": (0.7, [1.1]),
    "echo_pattern": (0.4, [-1.0, 0.0, 1.0]),
    "posterior_shadowing": (0.5, [0.9]),
    "posterior_enhancement": (-0.2, [0.7]),
    "calcifications": (0.6, [1.2]),
    "duct_changes": (0.0, [1.2]),
    "architectural_distortion": (0.5, [1.4]),
    "skin_thickening": (0.0, [1.4]),
    "vascularity": (0.4, [0.0, 1.0]),
}
_SIMULATED_HISTORY = {
    "palpable": (0.8, 0.7),
    "family_history": (0.2, 1.1),
    "hormone_therapy": (0.0, 0.9),
    "pain": (0.0, 0.8),
}
_SIMULATED_MEASURES = {
    "age": (0.9, 47, 10),
    "mass_size": (0.6, 15, 4),
    "bmi": (0.1, 24, 3),
    "depth": (0.0, 14, 4),
}


class Cohort(NamedTuple):
    """Some masses, and the part that each of their columns plays.

    Attributes:
        description: Where the data come from, in words.
        table: A row for each mass, with the outcome `malignant`.
        descriptors: The columns that describe the image.
        clinical: The columns that describe the patient.
        bins: How to cut the continuous columns, as `resplit` takes it.
        comparators: The column of each reader's assessment, by its label.
    """

    description: str
    table: pd.DataFrame
    descriptors: list[str]
    clinical: list[str]
    bins: dict[str, int | dict[str, int | str]]
    comparators: dict[str, str]


def read_workbook(path: str | PathLike[str]) -> Cohort:
    """Read the BrEaST clinical workbook.

    Args:
        path: The .xlsx file, as published.

    Returns:
        Its lesions, with an indicator for each finding. Normal scans are left out.
    """
    raw = read_table(path, sheet=0, missing=("",))  # the second sheet is a data dictionary
    needed = ["Classification", "BIRADS", "Age", *_DESCRIPTORS, *_CLINICAL]
    if absent := [name for name in needed if name not in raw]:
        raise ValueError(f"{path} is not the BrEaST clinical workbook: it has no column {listing(absent)}.")
    text = raw[needed].astype("string").fillna(NOT_AVAILABLE).apply(lambda column: column.str.lower())
    _require(text.Classification, text.Classification.isin(["benign", "malignant", "normal"]))
    text = text[text.Classification != "normal"]
    age = pd.to_numeric(text.Age, errors="coerce").astype(float)
    _require(text.Age, age.notna() | (text.Age == NOT_AVAILABLE))
    _require(text.BIRADS, text.BIRADS.isin(_CATEGORIES))
    descriptors = pd.concat([_indicators(text[name], usual) for name, usual in _DESCRIPTORS.items()], axis=1)
    clinical = pd.concat([_indicators(text[name], usual) for name, usual in _CLINICAL.items()], axis=1)
    malignant = (text.Classification == "malignant").astype(int)
    head = pd.DataFrame({"malignant": malignant, "birads": text.BIRADS.map(_CATEGORIES.index), "age": age})
    return Cohort(
        f"BrEaST: {len(text)} lesions, {malignant.sum()} malignant (Pawłowska et al. 2024, The Cancer "
        "Imaging Archive, DOI 10.7937/9WKK-Q141, CC BY 4.0). The comparator is the radiologist's BI-RADS "
        "category.",
        pd.concat([head, descriptors, clinical], axis=1).reset_index(drop=True),
        list(descriptors),
        ["age", *clinical],
        {"age": {"bins": 4, "missing": NOT_AVAILABLE}},
        {"radiologist": "birads"},
    )


def _require(column: pd.Series, good: pd.Series) -> None:
    if not good.all():
        row = good.index[~good][0]
        where = f"row {row + 1} below the header"
        raise ValueError(f"{column.name} has the unexpected value {column[row]!r} in {where}.")


def _indicators(column: pd.Series, usual: str | None) -> pd.DataFrame:
    """A column for each finding but the `usual` one. A cell may list several, joined by &."""
    findings = column.str.removeprefix("not circumscribed - ").str.replace(r"\s*&\s*", "&", regex=True)
    table = findings.str.get_dummies("&").drop(columns=[usual], errors="ignore").astype(int)
    return table.rename(columns=lambda finding: re.sub(r"\W+", "_", f"{column.name} {finding}".lower()))


def simulated(seed: Seed = 0) -> Cohort:
    """Simulate a cohort in the shape of the paper's.

    Args:
        seed: A whole number or a JAX key.

    Returns:
        139 masses, 49 of them malignant, each described by three readers whose ratings are then pooled.
    """
    generator = np.random.default_rng(as_seed(seed))
    malignant = generator.permutation(np.arange(139) < 49).astype(int)
    appearance = malignant + generator.normal(0, 0.45, 139)  # what makes a mass's findings agree

    def noisy(latent: np.ndarray, sd: float = 1.0) -> np.ndarray:
        return latent + generator.normal(0, sd, 139)

    latent = {name: noisy(shift * appearance) for name, (shift, _) in _SIMULATED_DESCRIPTORS.items()}
    clinical = {}
    for name, (shift, cut) in _SIMULATED_HISTORY.items():
        clinical[name] = (noisy(shift * malignant) > cut).astype(int)
    for name, (shift, mean, sd) in _SIMULATED_MEASURES.items():
        clinical[name] = mean + sd * noisy(shift * malignant)
    # A reader sees the whole image, and in a second reading knows the age and whether the mass is palpable.
    impression = latent["assessment"] = noisy(appearance, 0.45)
    latent["informed_assessment"] = impression + 0.015 * (clinical["age"] - 50) + 0.25 * clinical["palpable"]
    ratings = {name: [f"{name}_{reader}" for reader in (1, 2, 3)] for name in latent}
    readings: dict[str, np.ndarray] = {}
    for name, value in latent.items():
        cuts = _SIMULATED_DESCRIPTORS[name][1] if name in _SIMULATED_DESCRIPTORS else [0, 0.4, 0.8, 1.2]
        readings |= {column: np.digitize(noisy(value, 0.4), cuts) for column in ratings[name]}
    return Cohort(
        "SIMULATED data, in the shape of the paper's private cohort: 139 masses, 49 malignant, with three "
        "simulated readers' ratings pooled. The figures show the protocol and say nothing about patients.",
        pool_readers({"malignant": malignant} | readings | clinical, ratings),
        list(_SIMULATED_DESCRIPTORS),
        list(clinical),
        {"age": 4, "mass_size": 4, "bmi": 3, "depth": 3},
        {"readers": "assessment", "readers (with clinical)": "informed_assessment"},
    )
