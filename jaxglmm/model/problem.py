"""A batch of fits to make, and the calls to the kernels that make them."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import jax
import numpy as np
from jax import Array

from ..core import glm, glmm
from ..core.basis import Basis, orthonormalise
from ..core.crossed import Crossed
from ..core.model import Model
from ..core.parameters import ParameterLayout
from ..numerics.control import PyTree
from ..numerics.rules import Rule
from ..numerics.status import Status
from ..numerics.transforms import Values
from ..runtime import Derived, avoid_batch_of_one, pad, run
from .inputs import Inputs, likelihood_operand
from .operands import Members, Operand, operand
from .options import Options
from .solution import Solution
from .structure import Factor, Layout, lay_out

_GLM_STARTS = 24
_LANES_ROWS = 8192  # a GLM block's rows, over all its lanes, that still fit the CPU's cache
_PAIRS_ENTRIES = 1 << 19


@dataclass(frozen=True)
class Problem:
    inputs: Inputs
    options: Options
    layout: Layout | None = None
    own_basis: bool = False  # whether each member's basis and aliasing come from its own rows

    @classmethod
    def of(cls, inputs: Inputs, options: Options) -> "Problem":
        likelihood = inputs.likelihood
        if options.reml and not (inputs.factors and likelihood.quadratic):
            raise ValueError("reml=True needs a Gaussian mixed model with the identity link.")
        if options.firth and (not likelihood.family.takes_trials or likelihood.link.free or inputs.factors):
            raise ValueError("firth=True needs a binomial GLM whose link has no parameters to estimate.")
        if not likelihood.family.exponential:
            if options.curvature == "expected":
                raise ValueError(
                    f'The {likelihood.family.name} family has no expected curvature: use "observed".'
                )
            options = options._replace(information="observed")
        for factor in inputs.factors:
            if likelihood.quadratic and factor.levels >= inputs.n:
                raise ValueError(
                    f"{factor.name} has a level for every row, which duplicates the residual variance."
                )
        # One small fit pads its levels fully, so that every grouping of its rows shares compiled code.
        # A linear model's work is all by level, so it pads less.
        small = inputs.size == 1 and inputs.rows <= 1024
        least = (64 if likelihood.quadratic else inputs.rows) if small else 32
        layout = lay_out(inputs.factors, inputs.used, inputs.rows, least) if inputs.factors else None
        return cls(inputs, options.checked(), layout)

    def take(self, members: Members) -> "Problem":
        if isinstance(members, np.ndarray) and np.array_equal(members, np.arange(self.inputs.size)):
            return self  # which copies nothing, and keeps the model
        return replace(
            self, inputs=self.inputs.take(members), layout=self.layout and self.layout.take(members)
        )

    def positions(self, chosen: np.ndarray) -> np.ndarray:
        """The positions of a mask's members, to `take`."""
        return avoid_batch_of_one(np.flatnonzero(chosen), self.inputs.size)

    def changed(self, **inputs: PyTree) -> "Problem":
        return replace(self, inputs=replace(self.inputs, **inputs))

    @property
    def random(self) -> Layout:
        """The layout of a model that is known to be mixed."""
        assert self.layout is not None
        return self.layout

    @cached_property
    def parameters(self) -> ParameterLayout:
        blocks = self.layout.structure.blocks if self.layout else ()
        return ParameterLayout(self.inputs.likelihood, self.inputs.p, blocks)

    @property
    def chol(self) -> slice:
        return self.parameters.chol

    def with_defaults(self, concave: bool, reaches_edge: bool = False) -> "Problem":
        """With the options that depend on whether the log-likelihood is concave in eta."""
        by_observed = concave or not self.inputs.likelihood.family.exponential
        curvature = self.options.curvature or ("observed" if by_observed else "expected")
        options = self.options._replace(curvature=curvature, concave=concave, reaches_edge=reaches_edge)
        return replace(self, options=options)

    @property
    def method(self) -> glmm.Method:
        likelihood = self.inputs.likelihood
        expected = self.options.curvature == "expected" and not likelihood.canonical
        # Probing tries only some values of a user's parameters.
        sure = likelihood.family.is_concave_under(likelihood.link) is not None or not (
            likelihood.link.free or (likelihood.family.extras and not likelihood.family.exponential)
        )
        return glmm.Method(expected, self.options.concave and sure, self.options.reml)

    @property
    def n_starts(self) -> int:
        """Of a GLM."""
        return self.options.n_starts or (1 if self.options.concave else _GLM_STARTS)

    @property
    def shares_basis(self) -> bool:
        return len(self.inputs.X) == 1 and not (self.own_basis and len(self.inputs.weights) > 1)

    @cached_property
    def model(self) -> Model:
        """The kernels' first argument, to pass to `run`."""
        inputs = self.inputs
        response = self.inputs.response()
        X = operand(inputs.X, (inputs.rows, inputs.p))
        # A shared basis is found once, by a kernel of its own. One GLM or LMM saves that second call.
        if self.shares_basis and (inputs.size > 1 or (self.layout and not inputs.likelihood.quadratic)):
            with_pairs = self.lanes > 1 and inputs.rows * inputs.p**2 < 2 * _PAIRS_ENTRIES
            found = run(_shared_basis, X, pad(inputs.used, (inputs.rows,)), with_pairs=with_pairs)
            basis: Operand = jax.tree.map(lambda part: part[0], found)._replace(X=X)
        else:
            basis = Derived(orthonormalise, (X, response.weights))
        structure = self.layout.structure if self.layout else None
        return Model(
            likelihood_operand(inputs.likelihood), response, basis, inputs.by_row(inputs.offset), structure
        )

    @property
    def lanes(self) -> int:
        """Only GLMs on one design gain from running side by side on a CPU."""
        # Batched LAPACK calls, which Firth's penalty and wide designs would make, can deadlock in JAX 0.10.
        small = self.inputs.p < 40 and not self.options.firth
        together = self.inputs.size > 1 and self.layout is None and self.shares_basis and small
        return min(max(_LANES_ROWS // self.inputs.rows, 1), 32) if together else 1

    @property
    def work(self) -> int:
        """About the bytes of one member's temporaries."""
        structure = self.layout and self.layout.structure
        dense = 100 * structure.width**2 if isinstance(structure, Crossed) else 0
        return dense + 8 * self.inputs.rows * (12 + (12 if self.layout else 3) * self.parameters.size)

    @property
    def one_pass_lanes(self) -> int:
        """A mixed model's kernel gains from lanes too if it has no loop to wait in, and calls no LAPACK."""
        structure = self.random.structure
        scalar = all(size == 1 for sizes in structure.blocks for size in sizes)
        small = self.inputs.size > 1 and self.parameters.size < 40 and scalar and not structure.dense
        # A linear model's lanes share their sums over rows. Any other's compete for the cache.
        rows = _LANES_ROWS if self.inputs.likelihood.quadratic else _LANES_ROWS // 8
        return min(max(rows // self.inputs.rows, 1), 16) if small else 1

    def run(
        self, kernel: Callable[..., PyTree], *args: Operand, lanes: int | None = None, **options: Hashable
    ) -> PyTree:
        """`kernel(model, *args, **options)` for each member."""
        found = run(kernel, self.model, *args, lanes=lanes or self.lanes, work=self.work, **options)
        # Members that differ in nothing the kernel reads are one fit.
        return jax.tree.map(
            lambda a: a if len(a) == self.inputs.size else np.repeat(a, self.inputs.size, 0), found
        )

    def by_member(self, array: np.ndarray) -> Operand:
        """A kernel's argument with a value for each member, or one for all."""
        return operand(array, array.shape[1:])

    def fit(
        self,
        start: np.ndarray | None = None,
        rules: tuple[Rule, ...] = (),
        largest: float = np.inf,
    ) -> Solution:
        """One call of the kernel. `start` is like `Solution.x`, with NaN for the default."""
        if start is None:  # mixed models often restart, and then in the code that is already compiled
            start = np.full((self.inputs.size if self.layout else 1, self.parameters.size), np.nan)
        x = self.by_member(start)
        if self.layout is not None:
            return self._solution(
                self.run(glmm.fit, x, rules, np.float64(largest), method=self.method), rules
            )
        observed = self.options.information == "observed"
        estimate, optima = self.run(
            glm.fit, x, n_starts=self.n_starts, observed=observed, firth=self.options.firth
        )
        solution = self._solution(estimate, ())
        return solution if optima is None else solution._replace(optima=np.dstack([optima.loglik, optima.x]))

    def _solution(self, found: PyTree, rules: tuple[Rule, ...]) -> Solution:
        size = self.inputs.size
        p = self.inputs.p
        status = np.where(found.converged & (self.inputs.nobs > 0), Status.converged, Status.not_converged)
        return Solution(
            found.x,
            found.covariance,
            found.loglik,
            status.astype(np.int8),
            found.aliased,
            found.looseness,
            found.modes,
            found.unit,
            direction=np.zeros((size, p)),
            undetermined=np.zeros((size, p), bool),
            redundant=np.zeros(size, int),
            expected=np.full(size, self.options.curvature == "expected"),
            nodes=np.full(size, rules[0].count if rules else 1, np.int16),
            error=np.full(size, np.nan),
            move=np.full(size, np.nan),
            optima=np.zeros((size, 0, 1 + p)),
        )

    def eta(self, solution: Solution) -> np.ndarray:
        """The linear predictor (B, n) of the training rows, given the modes."""
        inputs = self.inputs
        modes = (
            self.layout.covariances.effects(solution.x[:, self.chol], solution.modes) if self.layout else []
        )
        return fixed_part(inputs.X, solution.x[:, : inputs.p], inputs.offset) + random_part(
            inputs.factors, modes
        )


def _shared_basis(X: Array, used: Array, with_pairs: bool) -> Basis:
    basis = orthonormalise(X, used)
    return (basis.with_pairs() if with_pairs else basis)._replace(X=X[:0])  # the caller has X


def fixed_part(X: np.ndarray, coef: np.ndarray, offset: np.ndarray | None = None) -> np.ndarray:
    eta = coef @ X[0].T if len(X) == 1 else (X @ coef[..., None])[..., 0]
    return eta if offset is None else eta + offset


def random_part(factors: Sequence[Factor], modes: Sequence[np.ndarray]) -> Values:
    """Z b (B, n), where a level never seen has effects of zero."""
    total: Values = 0.0
    for factor, b in zip(factors, modes, strict=True):
        if len(factor.codes) == 1:
            rows = b[:, factor.codes[0]]
        else:
            rows = np.take_along_axis(b, factor.codes[..., None], 1)
        total = total + (rows * factor.Z).sum(-1) * (factor.codes >= 0)
    return total
