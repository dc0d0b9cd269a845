"""Run a learner on a Gymnasium environment, with no model and so with no audit."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fairrl.inputs import read_count
from fairrl.learning.learner import Explore, Learner
from fairrl.progress import progress
from fairrl.readers.environments import discrete
from fairrl.results import Result, frame
from fairrl.welfare import Welfare

if TYPE_CHECKING:
    import pandas as pd


def environment_outline(env: Any) -> dict[str, Any]:
    """A learner's sizes for an environment, as keyword arguments. A last state stands for the end.

    >>> import gymnasium
    >>> environment_outline(gymnasium.make("FrozenLake-v1"))["n_states"]
    17
    """
    S, A = len(discrete(env, "observation")), len(discrete(env, "action"))
    n = env.get_wrapper_attr("reward_space").shape[0] if env.has_wrapper_attr("reward_space") else 1
    available = np.tile(np.arange(S + 1)[:, None] < S, A)
    return {"n_states": S + 1, "n_actions": A, "n_agents": n, "available": available}


@dataclass(frozen=True, eq=False, repr=False)
class Outcome(Result):
    """What a learner made of an environment.

    Attributes:
        policy: (S, A) its policy from `start`.
        start: The state in which the last episode began.
        steps: How many steps it took.
        guaranteed: Whether the policy carries the guarantee. It does not if the run was cut short.

    >>> Outcome(np.eye(2), start=0, steps=10, guaranteed=False).title()
    'Policy from state 0 after 10 steps, with no guarantee'
    """

    policy: np.ndarray
    start: int
    steps: int
    guaranteed: bool

    def title(self) -> str:
        promise = "guaranteed" if self.guaranteed else "with no guarantee"
        return f"Policy from state {self.start} after {self.steps:,} steps, {promise}"

    def to_frame(self) -> pd.DataFrame:
        """The policy: a row for each observation, and a column for each action."""
        return frame(self.policy[:-1])


def explore_environment(
    learner: Learner, env: Any, welfare: Welfare, *, limit: int = 10_000_000, seed: int = 0
) -> Outcome:
    """Let a learner explore until it is confident at the start of an episode.

    Wherever else it is confident, the environment is reset. So it is at a time limit, which keeps
    the guarantee of no mistakes but voids the budget. Interrupting ends the run early.

    >>> import gymnasium
    >>> env = gymnasium.make("FrozenLake-v1", desc=["SFG"], is_slippery=False)
    >>> settings = {"discount": 0.5, "reward_max": 1, "epsilon": 0.4, "delta": 0.1}
    >>> learner = fr.learning.CertifiedE4(**environment_outline(env), **settings)
    >>> explore_environment(learner, env, fr.welfare.Utilitarian()).policy[0]
    array([0., 0., 1., 0.])
    """
    if not np.array_equal(learner.available, environment_outline(env)["available"]):
        raise ValueError("Build the learner with **fr.learning.environment_outline(env).")
    first, actions, end = (
        discrete(env, "observation")[0],
        discrete(env, "action"),
        learner.n_states - 1,
    )
    limit, steps, sure = read_count(limit, "`limit`"), 0, False
    state = start = int(env.reset(seed=seed)[0]) - first
    with progress("Learning", limit, " steps") as bar, suppress(KeyboardInterrupt):
        while steps < limit and not (sure := learner.confident[start]):
            answer, over = learner.act(state, welfare), True
            if isinstance(answer, Explore):
                observation, reward, ended, cut, _ = env.step(actions[answer.action])
                after = end if ended else int(observation) - first
                learner.observe(state, answer.action, reward, after)
                state, steps, over = after, steps + 1, ended or cut
                bar.update()
            if over:
                state = start = int(env.reset()[0]) - first
    return Outcome(learner.policy(start, welfare), start, steps, bool(sure) and learner.guaranteed)
