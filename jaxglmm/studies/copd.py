"""A simulated stand-in for the private COPD cohort of Baydili and colleagues."""

import numpy as np
import pandas as pd

from ..model.checks import Seed, as_seed

# As published, on all 1,005 people. Sex and BMI had no effect.
PUBLISHED_ODDS_RATIOS = {
    "age": 1.148,
    "smoke_exposure": 1.027,
    "over_10_pack_years": 7.832,
    "relative_with_copd": 2.792,
    "relative_with_lung_disease": 4.068,
    "metropolis": 7.664,
    "daily_exercise": 0.04,
}
CASES = 500
CONTROLS = 505

# The paper gives no distributions. These are invented, with spreads that make about 93% classifiable.
_SHARES = {
    "over_10_pack_years": 0.45,
    "relative_with_copd": 0.25,
    "relative_with_lung_disease": 0.25,
    "metropolis": 0.5,
    "daily_exercise": 0.35,
}


def simulated_cohort(seed: Seed = 0, cases: int = CASES, controls: int = CONTROLS) -> pd.DataFrame:
    """Simulated people, not patients: cases and controls from a logistic model with the published odds.

    Args:
        seed: A whole number or a JAX key.
        cases: How many people have COPD.
        controls: How many do not.

    Returns:
        A row for each person, with nine predictors and the outcome `copd`.
    """
    generator = np.random.default_rng(as_seed(seed))
    n = 4 * (cases + controls) + 100
    # One hidden trait ties the risk factors together, as they are in real people.
    trait = generator.standard_normal(n)

    def score(loading: float) -> np.ndarray:
        return loading * trait + np.sqrt(1 - loading**2) * generator.standard_normal(n)

    people = pd.DataFrame({"age": np.clip(55 + 15 * score(0.8), 18, 95).round()})
    people["male"] = generator.integers(2, size=n)
    people["bmi"] = generator.normal(26.5, 4, n).round(1)
    people["smoke_exposure"] = np.maximum(40 + 45 * score(0.8), 0).round()
    for name, share in _SHARES.items():
        values = score(0.8 * np.sign(np.log(PUBLISHED_ODDS_RATIOS[name])))
        people[name] = (values > np.quantile(values, 1 - share)).astype(int)
    eta = people[list(PUBLISHED_ODDS_RATIOS)] @ np.log(pd.Series(PUBLISHED_ODDS_RATIOS))
    people["copd"] = (eta - eta.median() + generator.logistic(size=n) > 0).astype(int)
    chosen = [people[people.copd == 1].head(cases), people[people.copd == 0].head(controls)]
    return pd.concat(chosen).sort_index().reset_index(drop=True)
