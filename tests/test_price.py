import cvxpy as cp
import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairrl as fr
from fairrl.examples import hard_instance, hard_instance_price, rare_shirker
from fairrl.teaching import bounding_scheme, literal_program, price_bound

NOTIONS = [None, "wef", "ef", "sef"]
SETTINGS = [dict(fairness=f, nonnegative=plus) for plus in (False, True) for f in NOTIONS]
PAYMENT = dict(nonnegative=True, cost="payment")
REFERENCE = {
    ("A", 2, 2, 1): [0.57735, 0.774597, 1.21661, 1.22474, 0.707107, 1.28446, 1.62082, 1.63299],
    ("A", 10, 3, 4): [0.996928, 12.7377, 27.0115, 27.0415, 0.99846, 17.118, 38.1708, 38.2132],
    ("A", 20, 5, 9): [0.999692, 40.3082, 142.447, 142.522, 0.999846, 102.977, 201.435, 201.541],
    ("B", 2, 2, 1): [0.5547, 0.637377, 1.29425, 1.30466, 0.707107, 1.28446, 2.28634, 2.3094],
    ("B", 10, 3, 4): [0.995692, 8.39352, 35.7798, 35.821, 0.99846, 18.0834, 255.98, 256.275],
    ("B", 20, 5, 9): [0.999554, 26.0132, 195.722, 195.826, 0.999846, 112.096, 2775.92, 2777.4],
}


@pytest.mark.parametrize("size", REFERENCE)
def test_reference_costs_full_and_reduced(size):
    full = [fr.teach(*hard_instance(*size), margin=0.01, **options).cost for options in SETTINGS]
    reduced = [hard_instance_price(*size, **options).fair for options in SETTINGS]
    assert full == pytest.approx(REFERENCE[size], rel=1e-5)
    assert reduced == pytest.approx(full, rel=1e-6)


def closed_forms(family, horizon, n, L, nonnegative):
    """The cost with no fairness, and under SEF where it is known."""
    kappa, gamma = horizon - 1, 1 - 1 / horizon
    spread = 1 if nonnegative else 2 if family == "A" else 2 + gamma**2
    alone = kappa / np.sqrt(kappa**2 + spread / L)
    if family == "A":
        K = L * kappa**2 / spread
        return alone, n * np.sqrt(K * (1 + K) / (1 + 2 * K))
    lump = n * kappa / (1 - gamma**2) * np.sqrt(L * gamma**2 + L / (1 + L * kappa**2))
    return alone, lump if nonnegative else None


@pytest.mark.parametrize("family", "AB")
@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize(
    "size", [(2, 2, 1), (10, 3, 4), (100, 8, 16), (1000, 4, 4), (1000, 16, 64)]
)
def test_closed_forms_on_the_unreduced_model(family, nonnegative, size):
    alone, same = closed_forms(family, *size, nonnegative)
    instance = hard_instance(family, *size)
    price = fr.price_of_fairness(*instance, margin=0.01, fairness="sef", nonnegative=nonnegative)
    assert price.baseline == pytest.approx(alone, rel=1e-5)
    if same:
        assert (price.fair, price.ratio) == pytest.approx((same, same / alone), rel=1e-5)


@pytest.mark.parametrize("family", "AB")
@pytest.mark.parametrize("nonnegative", [False, True])
def test_the_largest_sweep_point(family, nonnegative):
    size = 1000, 64, 1024
    alone, same = closed_forms(family, *size, nonnegative)
    costs = [
        hard_instance_price(family, *size, fairness=f, nonnegative=nonnegative).fair
        for f in NOTIONS
    ]
    assert costs == sorted(costs)
    assert costs[0] == pytest.approx(alone, rel=1e-5)
    if same:
        assert costs[3] == pytest.approx(same, rel=1e-5)


def test_zero_over_zero_is_one_and_infeasible_is_infinite():
    mdp, target = fr.examples.figure_1()
    willing = mdp.replace(rewards=mdp.rewards[[1, 1]])
    assert fr.price_of_fairness(willing, target, margin=0.5, fairness="sef").ratio == 1
    price = fr.price_of_fairness(*fr.examples.figure_2(), margin=0, fairness="ef", nonnegative=True)
    assert (price.fair, price.ratio) == (np.inf, np.inf)
    assert price.baseline == pytest.approx(12.285944)


@pytest.mark.parametrize("options", [s for s in SETTINGS if s["fairness"]], ids=str)
@given(mdp=oracles.small_models(), margin=st.sampled_from([0, 0.1, 1]))
def test_bounding_schemes_are_feasible_fair_and_within_their_bound(options, mdp, margin):
    plus = options["nonnegative"]
    mdp = mdp.replace(discount=mdp.discount[0]) if plus else mdp
    target = fr.examples.random_target(mdp)
    scheme = bounding_scheme(mdp, target, margin=margin, **options)
    price = fr.price_of_fairness(mdp, target, margin=margin, **options)
    assert oracles.margins(mdp, target, scheme.adjustments).min() >= margin - 1e-8
    assert fr.audit(mdp, target, scheme.adjustments).satisfies(options["fairness"])
    assert scheme.adjustments.min() >= 0 or not plus
    assert (
        price.fair * (1 - 1e-6)
        <= scheme.cost
        <= price_bound(mdp, **options) * price.baseline * (1 + 1e-6)
    )


@pytest.mark.parametrize(
    ("p", "expected"),
    [
        (1, [1, 2, 2, 2]),
        (0.5, [0.5, 1, 1.89, 1.9]),
        (0.1, [0.1, 0.2, 1.802, 1.82]),
        (0.01, [0.01, 0.02, 1.78398, 1.802]),
    ],
)
def test_the_price_in_payments_depends_on_the_start(p, expected):
    instance = rare_shirker(p)
    prices = [fr.price_of_fairness(*instance, margin=0.01, fairness=f, **PAYMENT) for f in NOTIONS]
    assert [price.fair for price in prices] == pytest.approx(expected)
    assert prices[3].ratio == pytest.approx(expected[3] / p)
    in_norms = fr.price_of_fairness(*instance, margin=0.01, fairness="sef", nonnegative=True)
    assert in_norms.ratio == pytest.approx(2.6907, abs=1e-4)


def test_a_bonus_that_is_never_paid_is_free():
    ratios = [
        fr.price_of_fairness(*rare_shirker(0), margin=0.01, fairness=f, **PAYMENT).ratio
        for f in NOTIONS
    ]
    assert ratios == [1, 1, np.inf, np.inf]


@pytest.mark.parametrize("fairness", NOTIONS)
@given(st.booleans().flatmap(oracles.small_models), st.booleans())
def test_payments_match_the_literal_constraints(fairness, mdp, as_the_first):
    target, gamma = fr.examples.random_target(mdp), mdp.discount[0] if as_the_first else 0.7
    literal = literal_program(mdp, target, margin=0.1, fairness=fairness, nonnegative=True)
    paid = mdp.to_pairs(fr.occupancy(mdp.replace(discount=gamma), target)[0])
    objective = cp.Minimize(cp.sum(literal.var_dict["delta"] @ paid))
    expected = cp.Problem(objective, literal.constraints).solve("HIGHS")
    price = fr.price_of_fairness(
        mdp, target, margin=0.1, fairness=fairness, teacher_discount=gamma, **PAYMENT
    )
    assert price.fair == pytest.approx(expected, rel=1e-5, abs=1e-8)


@given(oracles.small_models(common_discount=True))
def test_payments_match_their_closed_forms(mdp):
    target, n = fr.examples.random_target(mdp), mdp.n_agents
    deficits = fr.teaching.deficits(mdp, target, margin=0.1)
    rent = [
        fr.best_response(mdp.replace(rewards=v)).value for v in [*deficits, deficits.max(axis=0)]
    ]
    found = [
        fr.teach(mdp, target, margin=0.1, fairness=f, **PAYMENT).cost for f in (None, "wef", "sef")
    ]
    assert found == pytest.approx([sum(rent[:n]), n * max(rent[:n]), n * rent[n]], abs=1e-8)


def test_meaningless_payment_costs_are_refused():
    with pytest.raises(ValueError, match="unbounded.*always 0"):
        fr.teach(*fr.examples.figure_1(), margin=0.1, cost="payment")
    with pytest.raises(ValueError, match="teacher_discount"):
        fr.teach(*fr.examples.figure_2(), margin=0.1, **PAYMENT)
    with pytest.raises(ValueError, match="terminate"):
        fr.teach(*fr.examples.figure_2(), margin=0.1, teacher_discount=1, **PAYMENT)
