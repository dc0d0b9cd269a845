import itertools

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairrl as fr


@given(oracles.small_models(), st.integers(0, 99))
def test_matches_brute_force_over_policies(mdp, seed):
    target = fr.examples.random_target(mdp, seed)
    delta = np.random.default_rng(seed).normal(size=mdp.rewards.shape)
    report = fr.audit(mdp, target, np.where(mdp.available, delta, np.nan))

    def worth(i, j, policy):
        return mdp.start @ oracles.values(mdp, policy, mdp.rewards[i] + delta[j], mdp.discount[i])

    assert report.margins == pytest.approx(oracles.margins(mdp, target, delta))
    for i, j in itertools.product(range(mdp.n_agents), repeat=2):
        own = worth(i, i, target)
        best = max(worth(i, j, policy) for policy in oracles.deterministic_policies(mdp))
        assert report.weak_envy[i, j] == pytest.approx(worth(i, j, target) - own, abs=1e-9)
        assert report.envy[i, j] == pytest.approx(best - own, abs=1e-9)
        assert worth(i, j, report.deviations[i, j]) == pytest.approx(best)
        departed = target.copy()
        for state, action in report.deviation(i, j).items():
            departed[state] = action
        assert worth(i, j, departed) == pytest.approx(best)


def test_equal_adjustments_that_do_not_teach_are_not_envy_free():
    report = fr.audit(*fr.examples.figure_1(), np.zeros((2, 3, 2)))
    assert [report.satisfies(notion) for notion in ("wef", "ef", "sef")] == [True, False, True]
    assert report.deviation("agent 1", "agent 2") == {"fork": "right"}
    assert "does not teach" in repr(report)


def test_the_table_names_who_is_envied():
    scheme = fr.teach(fr.examples.evening(), {"home": "picnic"}, margin=0.1, fairness=None)
    assert scheme.cost == pytest.approx(3.2 / 2**0.5)
    assert scheme.audit.to_frame().loc["Bob", "envies"] == "Ann"


def test_bad_adjustments_are_named():
    mdp, target = fr.examples.figure_1()
    with pytest.raises(ValueError, match="each of the 2 agents"):
        fr.audit(mdp, target, np.zeros((3, 2)))
    with pytest.raises(ValueError, match="agent 'agent 1' for action 'left' in state 'fork'"):
        fr.audit(mdp, target, np.full((2, 3, 2), np.inf))
