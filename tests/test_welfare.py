from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairrl.welfare import Egalitarian, Gini, Nash, PowerMean, Shifted, Utilitarian

POWERS = [-1e4, -30, -1, -1e-3, -1e-12, 1e-12, 1e-3, 0.5, 0.9999, 1, 2, 1e4]
ALL = [PowerMean(p, [1, 2, 3]) for p in (-np.inf, -5, -1, 0, 0.5, 1, 3, np.inf)]
ALL += [Gini([3, 2, 1]), Gini([0, 0, 1]), Shifted(Nash(), 0.5), Shifted(PowerMean(0.5), 2)]
triples = st.lists(st.floats(0.01, 10), min_size=3, max_size=3).map(np.array)


@given(st.lists(st.floats(1e-9, 1e9), min_size=1, max_size=5), st.sampled_from(POWERS))
def test_power_means_match_sixty_digit_arithmetic(values, p):
    with localcontext(prec=60):
        mean = sum(Decimal(v) ** Decimal(p) for v in values) / len(values)
        expected = float(mean ** (1 / Decimal(p)))
    assert PowerMean(p)(values) == pytest.approx(expected, rel=1e-12, abs=0)


def test_named_functions_and_zeros():
    assert [
        w([1, 4, 16]) for w in (Utilitarian(), Nash(), Egalitarian(), PowerMean(np.inf))
    ] == pytest.approx([7, 4, 1, 16])
    assert [PowerMean(p)([0, 4]) for p in (-1e4, -1, 0, 0.5, 1)] == pytest.approx([0, 0, 0, 1, 2])
    assert Nash([3, 1])([1, 16]) == pytest.approx(2)
    assert Gini([3, 2, 1])([[5, -1, 2], [0, 0, 1]]).tolist() == [6, 1]


@pytest.mark.parametrize("welfare", ALL, ids=repr)
@given(triples, triples)
def test_each_function_keeps_its_stated_properties(welfare, u, v):
    assert (
        abs(welfare(u) - welfare(v))
        <= welfare.lipschitz(3, 10) * max(np.abs(u - v).max(), 1e-300) + 1e-9
    )
    above = welfare(u) + welfare.gradient(u) @ (v - u) - welfare(v)
    assert above >= -1e-9 if welfare.concave else above <= 1e-9


def test_lipschitz_constants_are_the_least():
    for welfare in (PowerMean(-1), PowerMean(-2, [1, 3]), PowerMean(-50)):
        assert welfare([1e-12, 1]) / 1e-12 == pytest.approx(welfare.lipschitz(2))
    assert [PowerMean(p).lipschitz(2) for p in (-np.inf, 0, 0.5, 1, 2)] == [1, np.inf, np.inf, 1, 1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: PowerMean(np.nan), "The power p"),
        (lambda: Nash([1, 0]), "Weight 1 is 0"),
        (lambda: Gini([1, -1]), "Weight 1 is -1"),
        (lambda: Gini([1, 0])([1, 2, 3]), "2 weights, but counts 3"),
        (lambda: Nash()([1, -2]), "agent 1 has -2"),
        (lambda: Utilitarian()([1, np.nan]), "finite"),
    ],
)
def test_faults_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
