"""The methods that only large models reach, against the literal program."""

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import fairrl as fr
from fairrl.teaching import interior, literal_program, methods, splitting
from fairrl.teaching.lesson import Lesson
from fairrl.teaching.reduction import reduce
from fairrl.teaching.stack import Stack

MIXED = [0.8, 0.95, 0.9]


def refuse(*_):
    raise AssertionError("fell back on another method")


def check(mdp, **options):
    target = fr.examples.random_target(mdp)
    expected = literal_program(mdp, target, margin=0.1, **options).solve("CLARABEL")
    scheme = fr.teach(mdp, target, margin=0.1, **options)
    assert scheme.cost == pytest.approx(expected, rel=1e-5, abs=1e-7)
    # One bonus cannot be mended for several discounts at once, so that case has the audit's 1e-6.
    shared = options.get("nonnegative") and options["fairness"] == "sef"
    assert oracles.margins(mdp, target, scheme.adjustments).min() >= 0.1 - (
        1e-6 if shared else 1e-7
    )
    assert scheme.adjustments.min() >= 0 or not options.get("nonnegative")


@pytest.mark.parametrize(
    ("fairness", "discount", "nonnegative", "start"),
    [
        (None, MIXED, False, None),
        (None, 0.999, False, None),
        ("wef", MIXED, False, 0),
        ("wef", 0.9, False, None),
        ("ef", 0.9, False, None),
        ("sef", 0.9, False, 0),
        ("sef", MIXED, False, None),
        ("ef", MIXED, False, None),
        ("ef", 0.9, False, 0),
        (None, MIXED, True, None),
        ("wef", 0.9, True, None),
        ("ef", 0.9, True, None),
        ("sef", MIXED, True, None),
    ],
)
def test_newton_and_splitting(monkeypatch, fairness, discount, nonnegative, start):
    monkeypatch.setattr(methods, "_conic", refuse)
    monkeypatch.setattr(methods, "MOST_BAND", 0)
    monkeypatch.setattr(splitting, "ROUNDS_PER_STATE", 100)
    shape = dict(terminal=0 if nonnegative else 5, missing=0.2, successors=4)
    mdp = fr.examples.random_mdp(140, 4, 3, discount=discount, **shape).replace(start=start)
    check(mdp, fairness=fairness, nonnegative=nonnegative)


@pytest.mark.parametrize(
    ("fairness", "discount", "nonnegative"),
    [
        ("ef", MIXED, False),
        ("ef", [0.9, 0.99, 0.9], False),
        ("sef", MIXED, False),
        (None, MIXED, True),
        ("wef", 0.9, True),
        ("ef", MIXED, True),
        ("sef", MIXED, True),
    ],
)
@pytest.mark.parametrize("slip", [0, 0.1])
def test_the_interior_point_method(monkeypatch, fairness, discount, nonnegative, slip):
    monkeypatch.setattr(methods, "_conic", refuse)
    monkeypatch.setattr(splitting, "candidates", refuse)
    mdp = fr.examples.random_grid(8, 3, discount=discount, slip=slip)
    check(mdp, fairness=fairness, nonnegative=nonnegative)


def test_an_agent_who_needs_no_teaching(monkeypatch):
    monkeypatch.setattr(methods, "_conic", refuse)
    mdp = fr.examples.random_grid(8, 2)
    willing = np.eye(4)[fr.examples.random_target(mdp)]
    check(mdp.replace(rewards=[willing, mdp.rewards[1]]), fairness=None, nonnegative=True)


@given(st.integers(0, 999), st.sampled_from(["ef", "sef"]), st.booleans())
def test_the_lower_bound_holds_for_any_multipliers(seed, fairness, nonnegative):
    mdp = fr.examples.random_mdp(6, 3, 3, discount=MIXED, missing=0.2, seed=seed)
    target = fr.examples.random_target(mdp, seed)
    options = dict(margin=0.1, fairness=fairness, nonnegative=nonnegative)
    least = literal_program(mdp, target, **options).solve("CLARABEL")
    stack = Stack(reduce(Lesson(mdp, target), 0.1, fairness, np.ones(3)), nonnegative, 1)
    rough = np.random.default_rng(seed).random(stack.need.shape) * np.maximum(stack.need, 0)
    assert stack.lower_bound(rough) <= least * (1 + 1e-7)
    _, bound = next(interior.candidates(stack, np.arange(6)))
    assert 0.99 * least <= bound <= least * (1 + 1e-7)


@given(st.booleans().flatmap(oracles.small_models), st.sampled_from([None, "wef", "ef", "sef"]))
def test_the_large_methods_on_awkward_small_models(mdp, fairness):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(methods, "SMALL", 0)
        check(mdp, fairness=fairness)
        check(mdp.replace(discount=mdp.discount[0]), fairness=fairness, nonnegative=True)


@pytest.mark.parametrize("fairness", [None, "wef", "ef", "sef"])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_slow_grid_in_any_unit(fairness, unit):
    mdp = fr.examples.random_grid(12, 2, discount=[0.99, 0.999])
    target = fr.examples.random_target(mdp)
    expected = literal_program(mdp, target, margin=0.1, fairness=fairness).solve("CLARABEL")
    scaled = fr.teach(
        mdp.replace(rewards=unit * mdp.rewards), target, margin=0.1 * unit, fairness=fairness
    )
    assert scaled.cost / unit == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("band", [0, methods.MOST_BAND])
def test_no_method_stops_early_on_a_long_horizon(monkeypatch, band, seed):
    monkeypatch.setattr(methods, "MOST_BAND", band)
    mdp = fr.examples.random_mdp(150, 3, 1, discount=0.999, terminal=10 * (seed % 2), seed=seed)
    check(mdp, fairness=None, nonnegative=True)


@pytest.mark.parametrize(("discount", "seed"), [(0.9, 18), ([0.5, 0.5, 0.9], 10)])
def test_a_sliver_of_envy_is_not_traded_for_cost(discount, seed):
    # Far from the start, envy within the audit's tolerance would buy a visibly cheaper scheme.
    shape = dict(successors=2, missing=0.4, seed=seed)
    mdp = fr.examples.random_mdp(60, 2, 3, discount=discount, **shape).replace(start=0)
    target = fr.best_response(mdp, 0).policy
    options = dict(margin=0, fairness="ef", nonnegative=True)
    program = literal_program(mdp, target, **options)
    expected = program.solve("CLARABEL", tol_feas=1e-11, tol_gap_rel=1e-11)
    assert fr.teach(mdp, target, **options).cost == pytest.approx(expected, rel=1e-5)


def test_a_program_too_large_to_factor_is_refused():
    mdp = fr.examples.random_mdp(20_000, 2, 2, discount=[0.8, 0.9])
    with pytest.raises(ValueError, match="entries in each factor.*fairness=None or 'wef'"):
        fr.teach(mdp, np.zeros(20_000), margin=0.1, fairness="ef")


def test_a_state_that_all_others_lead_to_is_no_reason_to_refuse():
    S = 20_000
    after = np.column_stack([np.zeros(S, int), (np.arange(S) + 1) % S]).ravel()
    chain = fr.MDP.from_arrays(
        sparse.eye_array(S, format="csr")[after], np.zeros((S, 2)), discount=0.9, start=0
    )
    assert methods._fill(chain) < 5 * S
