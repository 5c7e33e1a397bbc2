"""Print the polynomial behind `jaxglmm.numerics.tails.log_normal`, and its error.

With t = 1 / (3.5 + z), the normal hazard minus z is t P(6.5 t - 1). The fitted range runs on to z = -0.25, so
that derivatives at z = 0 escape the error growth at an interval's end.
"""

import mpmath as mp

mp.mp.dps = 150


def target(s):
    t = (s + 1) / 6.5 + mp.mpf(10) ** -20  # keeps z finite
    z = 1 / t - 3.5
    return (mp.npdf(z) / mp.ncdf(-z) - z) / t


coefficients, error = mp.chebyfit(target, [-1, 1], 28, error=True)
print(tuple(float(c) for c in reversed(coefficients)))
print("error", mp.nstr(error, 3))
