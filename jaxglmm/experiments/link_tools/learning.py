"""A monotone spline link, learnt from the data together with the rest of the model."""

from dataclasses import dataclass, replace
from numbers import Real

import jax
import numpy as np
import pandas as pd
from jax.typing import ArrayLike

from ...core.spline import Learnt, learn
from ...inference import prediction, wald
from ...inference.estimates import Estimates
from ...io.report import Report, Reported
from ...links import Link, spline
from ...model import building
from ...model.checks import require_count
from ...model.inputs import check_likelihood
from ...model.options import Options
from ...numerics.status import Status
from ...results import status
from ...results.fit import Fit

_PENALTIES = np.geomspace(1e4, 0.1, 11)
_MAX_PIECES = 40


@dataclass(frozen=True, eq=False, repr=False)
class LearnedLink(Reported):
    """What `learn_link` found. Its errors and criteria allow for the link having been learnt.

    Attributes:
        link: the spline, with its uncertainty, which a later fit adds to its standard errors.
        coef: the coefficients.
        se: their standard errors.
        re_sd: the random effects' standard deviations, by factor.
        loglik: the log-likelihood; in a mixed model, Laplace's.
        edf: the effective number of parameters, coefficients and variances included.
        penalty: the one that was given or chosen.
        logit: the same model under the logit link.
    """

    link: Link
    coef: pd.Series
    se: pd.Series
    re_sd: dict[str, pd.Series]
    loglik: float
    edf: float
    penalty: float
    logit: Fit
    _held: Fit  # with these estimates and this link, to predict with

    @property
    def aic(self) -> float:
        """With `edf` as the number of parameters."""
        return 2 * self.edf - 2 * self.loglik

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the coefficients.

        Returns:
            A row for each, with its `term`, `estimate` and `se`.
        """
        return pd.DataFrame({"estimate": self.coef, "se": self.se}).rename_axis("term").reset_index()

    def predict(
        self,
        data: object = None,
        *,
        type: str = "response",
        offset: ArrayLike | None = None,
        random: str = "modes",
    ) -> pd.Series:
        """Predict under the learnt link.

        Args:
            data: a table. The default is the training rows.
            type: "response" for the probability, or "link" for the linear predictor.
            offset: the new rows', if the model took its own as an array.
            random: "modes", "zero" or "average", as in `Fit.predict`.

        Returns:
            A value for each row.
        """
        return self._held.predict(data, type=type, offset=offset, random=random)

    def summary(self) -> Report:
        """Describe the fit beside the logit's.

        Returns:
            Text, which shows as HTML in a notebook.
        """
        facts = {"Formula": self.logit.formula, "Rows": self.logit.nobs, "Penalty": self.penalty}
        for factor, sds in self.re_sd.items():
            facts |= {f"sd({effect} | {factor})": sd for effect, sd in sds.items()}
        criteria = pd.DataFrame(
            [[self.loglik, self.edf, self.aic], [self.logit.loglik, self.logit.n_parameters, self.logit.aic]],
            ["spline", "logit"],
            ["loglik", "parameters", "aic"],
        )
        table = wald.table(self.coef.to_numpy(), self.se.to_numpy(), wald.NORMAL, 0.95)
        coefficients = table.set_axis(self.coef.index)[["estimate", "se", "lower", "upper"]]
        return Report("Monotone spline link", [facts, ("", criteria), ("Coefficients", coefficients)])


def learn_link(
    formula: str,
    data: object,
    pieces: int = 8,
    penalty: float | None = None,
    *,
    weights: str | ArrayLike | None = None,
    offset: str | ArrayLike | None = None,
) -> LearnedLink:
    """Fit a binomial GLM or mixed model together with its link, a `links.spline`.

    Args:
        formula: as in `glm` or `glmm`. Random effects are integrated out by Laplace's approximation.
        data: a table.
        pieces: how many slopes the spline has across the bulk of the linear predictor.
        penalty: the weight of the squared differences of neighbouring log-slopes. A large one gives the
            logit. By default the marginal likelihood chooses it.
        weights: a column's name, or a value for each row.
        offset: the same, to add to the linear predictor.

    Returns:
        The link, and the estimates that go with it.
    """
    require_count("pieces", pieces, 2, _MAX_PIECES)
    if not (penalty is None or (isinstance(penalty, Real) and 0 < float(penalty) < np.inf)):
        raise ValueError(f"penalty must be a positive number, not {penalty!r}.")
    frame = building.frame_of(formula, data, weights, offset)
    options = Options(n_agq=1) if frame.random else Options()
    logit = Estimates.of(building.from_frame(frame, "binomial", "logit", options))
    if logit.solution.status[0] > Status.singular:
        raise ValueError(f"A link cannot be learnt from these data. {status.explain(logit)}")

    low, high = _bulk_of_eta(logit)
    centre = np.float64((low + high) / 2)
    spacing = np.float64((high - low) / pieces)
    penalties = _PENALTIES if penalty is None else np.array([float(penalty)])
    chol_variance = logit.raw.variances[0, logit.raw.layout.chol]
    arguments = logit.solution.x[0], chol_variance, penalties, centre, spacing
    path = logit.training.run(learn, *arguments, pieces=int(pieces))
    if not path.converged.any():
        raise ValueError(
            f"No optimum was found with penalty={penalties.max():g}: try a larger one, or fewer pieces."
        )
    chosen = np.where(path.converged, path.evidence, -np.inf).argmax()
    best = jax.tree.map(lambda part: part[:, chosen], path)

    link = _with_uncertainty(spline(best.log_slopes[0].tolist(), float(centre), float(spacing)), best)
    solution = logit.solution._replace(x=best.x, covariance=best.covariance, modes=best.modes)
    held = Fit(replace(logit.with_model(likelihood=check_likelihood("binomial", link)), solution=solution))
    loglik = best.loglik.item()
    edf = best.edf.item()
    return LearnedLink(
        link, held.coef, held.se, held.re_sd, loglik, edf, penalties[chosen].item(), Fit(logit), held
    )


def _bulk_of_eta(logit: Estimates) -> tuple[float, float]:
    """The central 95% of the linear predictor, or all of it if that is one value."""
    eta = prediction.linear(logit.raw, prediction.rows_of(logit.model))[0, logit.training.inputs.used]
    if np.ptp(eta) < 1e-8:
        raise ValueError("The linear predictor is the same on every row, so it says nothing of the link.")
    low, high = np.quantile(eta, [0.025, 0.975])
    return (low, high) if high > low else (eta.min(), eta.max())


def _with_uncertainty(link: Link, best: Learnt) -> Link:
    variances, axes = np.linalg.eigh(best.slopes_covariance[0])
    root = (axes[:, 1:] * np.sqrt(variances[1:])).T  # the log-slopes sum to zero, so one variance is 0
    return replace(link, uncertainty=np.pad(root, ((0, 0), (len(link.parameters) - len(axes), 0))))
