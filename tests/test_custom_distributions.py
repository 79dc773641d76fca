"""Natural spellings of a user's distribution, checked against finite differences."""

import math

import autograd.numpy as anp
import numpy as np
import pytest
import scipy.special
import scipy.stats
from autograd.scipy import special, stats
from numpy.testing import assert_allclose

import survbook as sb
from survbook.parametric.cumulative_exposure import build_likelihood


def build_distribution(formula):
    class Custom(sb.Distribution):
        name = "Custom"
        parameters = {"a": (0, None), "b": (0, None)}

        def cumulative_hazard(self, x, a, b):
            return formula(x, a, b)

        def start(self, x):
            return x.mean(), 1.2

    return Custom()


WEIBULL_SPELLINGS = {
    "power": lambda x, a, b: (x / a) ** b,
    "ratio of powers": lambda x, a, b: x**b / a**b,
    "negative exponent": lambda x, a, b: x**b * a**-b,
    "inverted ratio": lambda x, a, b: 1 / (a / x) ** b,
    "anp.power": lambda x, a, b: anp.power(anp.divide(x, a), b),
    "builtin pow": lambda x, a, b: pow(x / a, b),
    "exp of log": lambda x, a, b: anp.exp(b * (anp.log(x) - anp.log(a))),
    "numpy ufuncs": lambda x, a, b: np.exp(b * np.log(x / a)),
    "base 10": lambda x, a, b: 10 ** (b * anp.log10(x / a)),
    "base 2": lambda x, a, b: anp.exp2(b * anp.log2(x * anp.reciprocal(a))),
    "sqrt": lambda x, a, b: anp.sqrt(x / a) ** (2 * b),
    "square": lambda x, a, b: anp.square(x / a) ** (b / 2),
    "log of survival": lambda x, a, b: -anp.log(anp.exp(-((x / a) ** b))),
    "where": lambda x, a, b: anp.where(x > 0, (x / a) ** b, 0),
    "maximum": lambda x, a, b: (anp.maximum(x, 0) / a) ** b,
    "clip": lambda x, a, b: (anp.clip(x, 0, None) / a) ** b,
    "abs": lambda x, a, b: abs(x / a) ** b,
    "mask": lambda x, a, b: (x > 0) * (x / a) ** b,
    "astype": lambda x, a, b: (x > 0).astype(float) * (x / a) ** b,
    "ones_like": lambda x, a, b: anp.zeros_like(x) + anp.ones_like(x) * (x / a) ** b,
    "array": lambda x, a, b: (anp.array(x) / a) ** b,
}
OTHER_SPELLINGS = {
    "integer powers": lambda x, a, b: x / a + b * (x / a) ** 2 + (x / 9) ** 3,
    "constant hazard": lambda x, a, b: x / a,
    "exponents 0 and 1": lambda x, a, b: (x / a) ** 1 * b**0,
    "repeated variable": lambda x, a, b: x * x * b / a / a + x / a + x / 20,
    "log1p": lambda x, a, b: anp.log1p((x / a) ** b),
    "log of sum": lambda x, a, b: b * anp.log(1 + x / a),
    "expm1": lambda x, a, b: b * anp.expm1(x / a),
    "parameter as base": lambda x, a, b: (1 + b) ** (x / a) - 1,
    "nested powers": lambda x, a, b: (1 + (x / a) ** b) ** (1 / b + 1) - 1,
    "exponentiated": lambda x, a, b: -anp.log(1 - (1 - anp.exp(-x / a)) ** b),
    "Frechet": lambda x, a, b: -anp.log1p(-anp.exp(-((x / a) ** -b))),
    "logaddexp": lambda x, a, b: anp.logaddexp(0, b * anp.log(x / a)),
    "hyperbolic": lambda x, a, b: anp.sinh(x / a) + b * anp.tanh(x),
    "arctan": lambda x, a, b: -anp.log1p(-2 / anp.pi * anp.arctan((x / a) ** b)),
    "piecewise": lambda x, a, b: anp.minimum(x, 2) / a + b * anp.maximum(x - 2, 0),
    "undefined branch": lambda x, a, b: x / a + anp.where(x > 2, (x - 2) ** b, 0),
    "power of maximum": lambda x, a, b: x / a + anp.maximum(x - 2, 0) ** b,
    "sum of masks": lambda x, a, b: x / a + b * x * (1 * (x > 1) + 1 * (x > 2)),
    "logical_and": lambda x, a, b: x / a + anp.where(anp.logical_and(x > 2, x < 1e9), b * x, 0),
    "erfc": lambda x, a, b: -anp.log(special.erfc(anp.log(x / a) * b / 2**0.5) / 2),
    "erf": lambda x, a, b: -anp.log1p(-special.erf((x / a) ** b / 2)),
    "scipy ufunc": lambda x, a, b: -anp.log(scipy.special.erfc((x / a) ** b / 2)),
    "expit": lambda x, a, b: -anp.log(special.expit(-b * anp.log(x / a))),
    "gamma function": lambda x, a, b: (x * special.gamma(1 + 1 / b) / a) ** b,
    "gammaln": lambda x, a, b: (x / a) ** b * anp.exp(special.gammaln(1 + b)),
    "gammaincc": lambda x, a, b: -anp.log(special.gammaincc(b, x / a)),
    "gammainc": lambda x, a, b: -anp.log1p(-special.gammainc(b, x / a)),
    "betainc": lambda x, a, b: -anp.log1p(-special.betainc(2, 3, 1 / (1 + (x / a) ** -b))),
    "norm.logsf": lambda x, a, b: -stats.norm.logsf(anp.log(x), anp.log(a), b),
    "norm.cdf": lambda x, a, b: -anp.log(1 - stats.norm.cdf(anp.log(x / a) / b)),
}
SPELLINGS = WEIBULL_SPELLINGS | OTHER_SPELLINGS
TIME = np.array([0.4, 0.9, 1.3, 1.7, 2.4, 2.9, 3.6, 4.4, 5.2, 6.5])
EVENT = np.array([1, 1, 0, 1, 1, 0, 1, 1, 1, 0])


def differentiate(function, values, step=1e-5):
    steps = step * np.eye(len(values))
    return np.array([function(values + d) - function(values - d) for d in steps]) / (2 * step)


@pytest.mark.parametrize("name", SPELLINGS)
def test_likelihood_matches_finite_differences(name):
    formula = SPELLINGS[name]
    distribution = build_distribution(formula)
    likelihood = build_likelihood(
        distribution.marginal_specification, distribution.record(TIME, event=EVENT)
    )
    values = np.log([3.1, 1.4])

    def compute_loglik(unconstrained):
        params = np.exp(unconstrained)
        H, before, after = (formula(TIME + d, *params) for d in (0, -1e-4, 1e-4))
        return EVENT @ np.log((after - before) / 2e-4) - H.sum()

    with np.errstate(all="ignore"):
        point = likelihood(values)
        assert_allclose(point.value, compute_loglik(values), rtol=1e-6)
        assert_allclose(point.score, differentiate(compute_loglik, values, 1e-4), 1e-5, 1e-5)
        assert_allclose(
            point.information, -differentiate(likelihood.compute_score, values), 1e-5, 1e-6
        )
        hazard = (formula(TIME + 1e-5, 3.1, 1.4) - formula(TIME - 1e-5, 3.1, 1.4)) / 2e-5
    assert_allclose(distribution.hf(TIME, 3.1, 1.4), hazard, rtol=1e-6)


@pytest.mark.parametrize("name", WEIBULL_SPELLINGS)
def test_weibull_spelling_gives_weibull_fit(name):
    model = build_distribution(SPELLINGS[name]).fit(TIME, event=EVENT)
    expected = sb.Weibull.fit(TIME, event=EVENT)
    assert_allclose(model.params, expected.params, rtol=1e-6)
    assert_allclose(model.covariance(), expected.covariance(), rtol=1e-5)


@pytest.mark.parametrize("family", [sb.PH, sb.AFT, sb.PO, sb.AH])
def test_power_works_in_every_family_with_censoring_and_truncation(family):
    data = {"Z": np.arange(10) % 2, "c": [0, 0, 1, -1, 0, 1, 0, 0, 0, 1], "tl": TIME / 5}
    model = family(build_distribution(SPELLINGS["power"])).fit(TIME, **data)
    expected = family(sb.Weibull).fit(TIME, **data)
    assert_allclose(model.params, expected.params, rtol=1e-5)
    method = "wald" if family is sb.AH else "auto"  # the additive modified root takes seconds
    assert_allclose(model.qf_cb(0.5, 1, method=method), expected.qf_cb(0.5, 1, method=method), 1e-4)


def test_incomplete_gamma_gives_gamma_fit():
    scale, shape = build_distribution(SPELLINGS["gammaincc"]).fit(TIME, event=EVENT).params
    assert_allclose([shape, 1 / scale], sb.Gamma.fit(TIME, event=EVENT).params, rtol=1e-6)


def assign_by_mask(x, a, b):
    H = (x / a) ** b
    H[x < 0] = 0
    return H


UNSUPPORTED_SPELLINGS = {
    "math of x": lambda x, a, b: math.pow(x / a, b),
    "math of a parameter": lambda x, a, b: x**b * math.exp(-a),
    "float": lambda x, a, b: (x / float(a)) ** b,
    "if on x": lambda x, a, b: (x / a) ** b if x > 0 else 0,
    "if on a parameter": lambda x, a, b: x / a if b == 1 else (x / a) ** b,
    "builtin max": lambda x, a, b: (max(x, 0) / a) ** b,
    "numpy where": lambda x, a, b: np.where(x > 0, (x / a) ** b, 0),
    "numpy asarray": lambda x, a, b: (np.asarray(x) / a) ** b,
    "ampersand": lambda x, a, b: anp.where((x > 0) & (x < 1e9), (x / a) ** b, 0),
    "assignment": assign_by_mask,
    "comprehension": lambda x, a, b: anp.array([(t / a) ** b for t in x]),
    "scipy.stats": lambda x, a, b: -scipy.stats.weibull_min.logsf(x, b, scale=a),
    "keyword parameters": lambda x, a, b: -stats.norm.logsf(anp.log(x), loc=a, scale=b),
    "no derivative": lambda x, a, b: -anp.log1p(-special.betainc(b, 2, x / (x + a))),
    "clip at a parameter": lambda x, a, b: x * b + anp.clip(x, 0, a),
}


@pytest.mark.parametrize("init", [None, [3, 1]])
@pytest.mark.parametrize("name", UNSUPPORTED_SPELLINGS)
def test_unsupported_spelling_error_names_autograd(name, init):
    with pytest.raises(ValueError, match=r"Custom\.cumulative_hazard .* anp\.where"):
        build_distribution(UNSUPPORTED_SPELLINGS[name]).fit(TIME, init=init)


def test_formula_that_mixes_rows_raises():
    with pytest.raises(ValueError, match="each element of x alone"):
        build_distribution(lambda x, a, b: anp.cumsum(x / a) ** b).fit(TIME)


def test_unsupported_phi_error_names_autograd():
    fitter = sb.ProportionalHazardsFitter(
        "Custom", sb.Weibull, lambda Z, b: Z * math.exp(b), "dose", [(None, None)], {"b": 0}
    )
    with pytest.raises(ValueError, match=r"phi \(dose\) .* anp\.exp"):
        fitter.fit(TIME, np.arange(1, 11))
