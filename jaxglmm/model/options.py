"""How a model is to be fitted and tested."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .checks import require_choice

GLM_OPTIONS = ("information", "firth")
MIXED_OPTIONS = ("n_agq", "curvature", "reml")
OPTIONS = (*GLM_OPTIONS, *MIXED_OPTIONS, "n_starts", "test")


class Options(NamedTuple):
    n_agq: int | str = "auto"
    curvature: str | None = None  # None until the link's concavity decides it
    reml: bool = False
    information: str = "expected"
    n_starts: int | None = None
    firth: bool = False
    test: str = "auto"
    concave: bool = True  # this and the next are the link's traits, filled in by `solve`
    reaches_edge: bool = False

    def changed(self, given: Mapping[str, Any], *, glm: bool, mixed: bool) -> "Options":
        """With a user's options, each of which must apply to a GLM or a mixed model, if there is one."""
        if unknown := set(given) - set(OPTIONS):
            raise ValueError(f"A model has no option {min(unknown)!r}. It takes {', '.join(OPTIONS)}.")
        for name, value in given.items():
            if value == self._field_defaults[name]:
                continue
            if name in MIXED_OPTIONS and not mixed:
                raise ValueError(
                    f"{name}={value!r} needs random effects in the formula, such as (1 | group)."
                )
            if name in GLM_OPTIONS and not glm:
                raise ValueError(f"{name}={value!r} is for models without random effects.")
        return self._replace(**given).checked()

    def checked(self) -> "Options":
        if self.curvature is not None:
            require_choice("curvature", self.curvature, "observed", "expected")
        require_choice("information", self.information, "expected", "observed")
        require_choice("test", self.test, "auto", "z", "t")
        for name, default in (("n_agq", "auto"), ("n_starts", None)):
            value = getattr(self, name)
            if value != default and not (isinstance(value, int | np.integer) and 1 <= value <= 10_000):
                raise ValueError(f"{name} must be {default!r} or a positive whole number, not {value!r}.")
        return self
