"""Two other ways to score learning: regret over episodes, and PAC-MDP."""

from collections.abc import Callable, Sequence
from math import ceil, log
from random import Random
from typing import Any

import numpy as np

from fairrl.inputs import read_count, read_number
from fairrl.learning.certified import CertifiedE4
from fairrl.learning.learner import Explore, Learner, outline
from fairrl.learning.world import Judge, Simulator
from fairrl.mdp import MDP
from fairrl.progress import progress
from fairrl.welfare import Utilitarian, Welfare


def _draw(rng: Random, chances: np.ndarray) -> int:
    return rng.choices(range(len(chances)), chances.tolist())[0]


def episodic_regret(
    agent: Any, mdp: MDP, welfares: Sequence[Welfare] | Welfare, *, episodes: int, seed: int = 0
) -> np.ndarray:
    """(episodes,) the welfare lost in each episode, by exact values. Their sum is the regret.

    Each episode draws a start and takes the next welfare in turn. The agent commits to the (S, A)
    `agent.policy(state, welfare)`, and is told each step through `agent.observe`, like a learner.
    After each step the episode ends with probability 1 - γ.

    >>> mdp = fr.examples.trap()
    >>> agent = CertifiedE4(**outline(mdp), reward_max=1, epsilon=1, delta=0.1)
    >>> episodic_regret(agent, mdp, Utilitarian(), episodes=3).shape
    (3,)
    """
    discount, welfares = (
        outline(mdp)["discount"],
        [welfares] if isinstance(welfares, Welfare) else welfares,
    )
    simulator, judge = Simulator(mdp, seed=seed), Judge(mdp)
    rng, losses = simulator.rng, np.zeros(read_count(episodes, "`episodes`"))
    with progress("Learning", len(losses), " episodes") as bar:
        for k in range(len(losses)):
            state, welfare = _draw(rng, mdp.start), welfares[k % len(welfares)]
            policy = np.asarray(agent.policy(state, welfare))
            losses[k] = judge.loss(state, welfare, policy)
            while not mdp.terminal[state]:
                action = _draw(rng, policy[state] * mdp.available[state])
                reward, after = simulator.step(state, action)
                agent.observe(state, action, reward, after)
                state = after
                if rng.random() >= discount:
                    break
            bar.update()
    return losses


class PacMDP:
    """Makes a KWIK-AF learner into an ordinary agent for one reward, which acts at every step.

    With probability 1 - `delta`, its own expected future is more than `epsilon` from optimal on at
    most `bad_steps` steps. Chapter 12 proves this; the construction and constants are ours.
    `learner` is the class to wrap, and the other arguments are those of `Learner`.

    >>> agent = PacMDP(2, 2, discount=0.5, reward_max=1, epsilon=0.5, delta=0.1)
    >>> agent.act(0), agent.learner.epsilon
    (0, 0.125)
    """

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        *,
        discount: float,
        epsilon: float,
        delta: float,
        learner: Callable[..., Learner] = CertifiedE4,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        self.epsilon = read_number(epsilon, "`epsilon`", 0)
        # Planning afresh at every step can repeat one small loss a horizon's worth of times.
        tighter = self.epsilon * (1 - read_number(discount, "The discount", 0, 1)) / 2
        half = read_number(delta, "`delta`", 0, 1) / 2
        self.learner = learner(
            n_states, n_actions, 1, discount=discount, epsilon=tighter, delta=half, **settings
        )
        self._rng, self._welfare, self._exploring = Random(int(seed)), Utilitarian(), False

    @property
    def bad_steps(self) -> float:
        """The bound on the number of steps at which the agent is far from optimal."""
        inner = self.learner
        chance = min(self.epsilon / inner.value_max, 1) / 4
        window = ceil(-log(chance) / (1 - inner.discount))
        return float(window * np.ceil(2 / chance * (inner.budget + 1 + log(window / inner.delta))))

    def act(self, state: int) -> int:
        """The action to take."""
        answer = self.learner.act(state, self._welfare)
        self._exploring = isinstance(answer, Explore)
        if isinstance(answer, Explore):
            return answer.action
        if not answer.policy[state].any():
            raise ValueError(f"State {state} is terminal, so there is no action to take.")
        return _draw(self._rng, answer.policy[state])

    def observe(self, state: int, action: int, reward: Any, next_state: int) -> None:
        """Report the step. The learner hears of it only if it asked for it."""
        if self._exploring:
            self.learner.observe(state, action, reward, next_state)
