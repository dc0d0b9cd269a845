import numpy as np
import oracles
import pytest
from hypothesis import given
from quantecon.markov import DiscreteDP
from scipy import sparse

import fairrl as fr


@given(oracles.small_models())
def test_values_and_best_responses_match_brute_force(mdp):
    policies = oracles.deterministic_policies(mdp)
    for i, gamma in enumerate(mdp.discount):
        table = np.array([oracles.values(mdp, pi, mdp.rewards[i], gamma) for pi in policies])
        assert fr.state_values(mdp, policies[-1])[i] == pytest.approx(table[-1])
        assert fr.evaluate(mdp, policies[-1])[i] == pytest.approx(table[-1] @ mdp.start)
        best = fr.best_response(mdp, i)
        assert best.state_values == pytest.approx(table.max(axis=0))
        assert fr.evaluate(mdp, best.policy)[i] == pytest.approx(best.value)


@given(oracles.small_models(discounts=(0, 0.5, 0.8)))
def test_occupancy_is_the_discounted_sum_of_visits(mdp):
    policy = mdp.available / np.maximum(mdp.available.sum(axis=1, keepdims=True), 1)
    P, here, total = oracles.dense(mdp), mdp.start, 0
    for t in range(150):
        used = here[:, None] * policy
        total = total + mdp.discount[:, None, None] ** t * used
        here = np.einsum("sa,sat->t", used, P)
    assert fr.occupancy(mdp, policy) == pytest.approx(total)


@pytest.mark.parametrize("discount", [0.5, 0.95, 0.9999])
@pytest.mark.parametrize("scale", [1e-9, 1e9])
@pytest.mark.parametrize("family", ["random", "deterministic", "grid"])
def test_sparse_solves_match_quantecon(family, scale, discount):
    if family == "grid":
        mdp = fr.examples.random_grid(20, 1, discount=discount)
    else:
        successors = 4 if family == "random" else 1
        mdp = fr.examples.random_mdp(400, 4, 1, discount=discount, successors=successors)
    expected = DiscreteDP(mdp.rewards[0].copy(), oracles.dense(mdp), discount).solve("pi").v
    mdp = mdp.replace(rewards=scale * mdp.rewards)
    best = fr.best_response(mdp)
    assert best.state_values / scale == pytest.approx(expected, rel=1e-8)
    assert fr.evaluate(mdp, best.policy) / scale == pytest.approx(expected.mean(), rel=1e-8)
    assert fr.evaluate(mdp.replace(start=7), best.policy) / scale == pytest.approx(
        expected[7], rel=1e-8
    )


@pytest.mark.parametrize("seed", [24, 87, 97, 125])
def test_a_model_that_mixes_well_is_never_factored(monkeypatch, seed):
    monkeypatch.delattr(sparse.linalg, "splu")  # its factors would fill in
    mdp = fr.examples.random_mdp(3000, 4, 4, discount=0.95, seed=seed)
    plan = fr.plan(mdp, fr.welfare.Egalitarian())
    assert fr.evaluate(mdp, plan.policy) == pytest.approx(plan.welfare, rel=1e-6)


def test_a_long_corridor_with_no_discount():
    S = 2000
    after = np.column_stack([np.full(S, S - 1), np.minimum(np.arange(S) + 1, S - 1)]).ravel()
    transitions = sparse.csr_array((np.ones(2 * S), (np.arange(2 * S), after)))
    rewards = np.tile([0.0, -1.0], (S, 1))
    rewards[S - 2, 1] = 5000
    available = np.tile(np.arange(S)[:, None] < S - 1, 2)
    mdp = fr.MDP.from_arrays(transitions, rewards, discount=1, start=0, available=available)
    assert fr.best_response(mdp).value == pytest.approx(5000 - (S - 2))


def test_a_best_response_needs_an_agent_when_there_are_several():
    with pytest.raises(ValueError, match="'Ann', 'Bob'"):
        fr.best_response(fr.examples.evening())
