"""The methods that only large models reach, against the literal program."""

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import fairrl as fr
from fairrl.teaching import literal_program, methods, splitting

MIXED = [0.8, 0.95, 0.9]


def refuse(*_):
    raise AssertionError("fell back on the cone program")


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
    monkeypatch.setattr(splitting, "ROUNDS_PER_STATE", 100)
    shape = dict(terminal=0 if nonnegative else 5, missing=0.2, successors=4)
    mdp = fr.examples.random_mdp(140, 4, 3, discount=discount, **shape).replace(start=start)
    check(mdp, fairness=fairness, nonnegative=nonnegative)


@given(st.booleans().flatmap(oracles.small_models), st.sampled_from([None, "wef", "ef", "sef"]))
def test_newton_on_awkward_small_models(mdp, fairness):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(methods, "SMALL", 0)
        check(mdp, fairness=fairness)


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
def test_splitting_does_not_stop_early_on_a_long_horizon(seed):
    mdp = fr.examples.random_mdp(150, 3, 1, discount=0.999, terminal=10 * (seed % 2), seed=seed)
    check(mdp, fairness=None, nonnegative=True)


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
