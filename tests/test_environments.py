from unittest import mock

import gymnasium as gym
import mo_gymnasium
import numpy as np
import pytest
from gymnasium import wrappers

import fairrl as fr
from fairrl.learning import CertifiedE4, environment_outline, explore_environment
from fairrl.welfare import Egalitarian, Nash, Utilitarian

# MO-Gymnasium's own spaces draw warnings from Gymnasium.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def taxi():
    return fr.from_gymnasium(gym.make("Taxi-v4"), discount=0.99)


@pytest.mark.parametrize(
    ("name", "optimal", "if_never_ending"),
    [
        ("FrozenLake-v1", 0.542026, 0.542026),
        ("Taxi-v4", 6.327464, 835.04),
        ("CliffWalking-v1", -12.247898, -100),
    ],
)
def test_optimal_values(name, optimal, if_never_ending):
    env = gym.make(name)
    mdp = fr.from_gymnasium(env, discount=0.99)
    assert mdp.states == (*range(env.observation_space.n), "end")
    assert fr.best_response(mdp).value == pytest.approx(optimal, abs=1e-6)

    S, A = mdp.n_states - 1, mdp.n_actions
    moves = np.zeros((S, A, S))
    for s, a in np.ndindex(S, A):
        for chance, after, _, _ in env.unwrapped.P[s][a]:
            moves[s, a, after] += chance
    endless = fr.MDP.from_arrays(moves, mdp.rewards[:, :S], discount=0.99, start=mdp.start[:S])
    assert fr.best_response(endless).value == pytest.approx(if_never_ending, rel=1e-5)


@pytest.mark.parametrize(
    "wrap",
    [lambda env: env.unwrapped, wrappers.FlattenObservation, wrappers.RecordEpisodeStatistics],
)
def test_wrapped_or_not(wrap):
    mdp = fr.from_gymnasium(wrap(gym.make("FrozenLake-v1")), discount=0.99)
    assert fr.best_response(mdp).value == pytest.approx(0.542026, abs=1e-6)


class Steady(gym.Wrapper):
    """Slips less often than its table says, though in the same directions."""

    odds = gym.make("FrozenLake-v1", success_rate=0.9).unwrapped.P

    def step(self, action):
        with mock.patch.object(self.unwrapped, "P", self.odds):
            return super().step(action)


@pytest.mark.parametrize(
    ("make", "deterministic", "message"),
    [
        (lambda: gym.make("Taxi-v4", fickle_passenger=True), False, "contradicts"),
        (
            lambda: wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda r: r - 1),
            False,
            "paid -1",
        ),
        (lambda: Steady(gym.make("FrozenLake-v1")), False, "against a probability"),
        (lambda: gym.make("Blackjack-v1"), False, "no table"),
        (lambda: gym.make("CartPole-v1"), True, "not deterministic"),
        (lambda: gym.make("Pendulum-v1"), True, "Discrete actions"),
        (lambda: "Taxi-v4", False, "no environment"),
        (lambda: mo_gymnasium.make("resource-gathering-v0"), True, "contradicts"),
        (lambda: mo_gymnasium.make("fishwood-v0"), True, "contradicts"),
        (lambda: mo_gymnasium.make("breakable-bottles-v0"), True, "contradicts"),
    ],
)
def test_refusals(make, deterministic, message):
    with pytest.raises(ValueError, match=message):
        fr.from_gymnasium(make(), discount=0.99, deterministic=deterministic)


def test_the_limit_on_states():
    with pytest.raises(ValueError, match="max_states = 10 "):
        fr.from_gymnasium(
            mo_gymnasium.make("fruit-tree-v0"), discount=0.9, deterministic=True, max_states=10
        )


def test_deep_sea_treasure():
    mdp = fr.from_gymnasium(
        mo_gymnasium.make("deep-sea-treasure-v0"), discount=0.99, deterministic=True
    )
    assert len(mdp.z) == 62
    assert [fr.plan(mdp, w).welfare for w in (Utilitarian(), Egalitarian())] == pytest.approx(
        [3.193628, -1]
    )
    with pytest.raises(fr.Infeasible, match="baseline"):
        fr.plan(mdp, Nash())


def test_fruit_tree():
    env = mo_gymnasium.make("fruit-tree-v0")
    mdp = fr.from_gymnasium(env, discount=0.99, deterministic=True)
    plans = [fr.plan(mdp, w) for w in (Utilitarian(), Nash(), Egalitarian())]
    assert len(mdp.z) == 63
    assert [plan.welfare for plan in plans] == pytest.approx([3.760609, 3.656166, 3.612500])
    front = np.array(env.unwrapped.pareto_front(0.99))
    assert front.min(axis=1).max() == pytest.approx(2.113, abs=1e-3)
    assert (front @ plans[2].weights).max() == pytest.approx(plans[2].welfare)
    least = mdp.replace(rewards=mdp.rewards.min(axis=0))
    assert fr.evaluate(least, plans[2].policy) == pytest.approx(1.42, abs=0.01)


def test_every_taxi_state_has_a_policy(taxi):
    policy = fr.plan(taxi, Egalitarian()).policy
    assert (fr.occupancy(taxi, policy)[0].sum(axis=1) == 0).sum() > 100
    assert all(np.random.default_rng(0).choice(6, p=row) in range(6) for row in policy[:-1])


@pytest.mark.parametrize("fairness", [None, "wef", "ef", "sef"])
def test_three_taxi_drivers_are_taught(taxi, fairness):
    fare = taxi.rewards[0]
    rewards = [fare, fare - 2 * (np.arange(6) == 1), np.where(fare == 20, 5, fare)]
    drivers = taxi.replace(rewards=rewards, discount=[0.99, 0.9, 0.8])
    target = fr.best_response(taxi).policy
    scheme = fr.teach(drivers, target, margin=0.1, fairness=fairness)
    report = fr.audit(drivers, target, scheme.adjustments)
    assert report.margins.min() >= 0.1 - 1e-6 and report.satisfies(fairness)
    for i in range(3):
        taught = drivers.replace(rewards=drivers.rewards + scheme.adjustments)
        assert np.array_equal(fr.best_response(taught, i).policy, target)


def test_a_learner_runs_on_an_environment():
    env = gym.make("FrozenLake-v1", desc=["SF", "HG"])
    learner = CertifiedE4(
        **environment_outline(env), discount=0.7, reward_max=1, epsilon=0.5, delta=0.1
    )
    assert not explore_environment(learner, env, Utilitarian(), limit=10).guaranteed
    outcome = explore_environment(learner, env, Utilitarian())
    assert outcome.guaranteed
    assert fr.regret(fr.from_gymnasium(env, discount=0.7), outcome.policy, Utilitarian()) < 0.01
