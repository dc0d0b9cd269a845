"""Play the KWIK-AF game, and audit every policy that the learner outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING

import numpy as np

from fairrl.inputs import read_count
from fairrl.learning.learner import Explore, Learner, outline
from fairrl.learning.world import Judge, Questions, Simulator, hostile_adversary, standard_welfares
from fairrl.mdp import MDP
from fairrl.progress import progress
from fairrl.results import Result, frame
from fairrl.welfare import Welfare

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Trace(Result):
    """What happened in one game.

    Attributes:
        steps: How many times the learner explored.
        exploits: How many policies it output.
        mistakes: How many of those lost more than its `epsilon`.
        worst_loss: The most that any of them lost.
        ended: "finished" if the adversary had no more questions, "step limit" or "interrupted".
        guaranteed: Whether the learner's constants carry the guarantee.
        history: The step count and the learner's `sets`, at the start and at each change.

    >>> mdp = fr.examples.trap()
    >>> learner = fr.learning.E4(**outline(mdp), reward_max=1, epsilon=1, delta=0.1, samples=30)
    >>> play(learner, mdp).history[-1][1]
    ('inner', 'inner')
    """

    mdp: MDP
    steps: int
    exploits: int
    mistakes: int
    worst_loss: float
    ended: str
    guaranteed: bool
    history: tuple[tuple[int, tuple[str, ...]], ...]

    def title(self) -> str:
        return f"Game ({self.ended})" + ("" if self.guaranteed else ", with no guarantee")

    def to_frame(self) -> pd.DataFrame:
        """The set that each state was in: a row for each change, labelled by the step."""
        steps, sets = zip(*self.history)
        return frame(list(sets), steps, self.mdp.states).rename_axis("step")

    def _shown(self) -> pd.DataFrame:
        counts = {"steps": self.steps, "exploits": self.exploits, "mistakes": self.mistakes}
        return frame([counts | {"worst loss": round(self.worst_loss, 9)}], [""])


def play(
    learner: Learner,
    mdp: MDP,
    *,
    adversary: Callable[[Learner, Sequence[Welfare], Random], Questions] = hostile_adversary,
    welfares: Sequence[Welfare] | Welfare | None = None,
    limit: int = 10_000_000,
    coins: bool = False,
    seed: int = 0,
) -> Trace:
    """Play a learner against a simulator of `mdp`. Interrupting returns the trace so far.

    Args:
        learner: It keeps what it learns, so a game can be carried on with a new seed.
        mdp: The true model, which the learner never sees.
        adversary: `hostile_adversary`, `random_adversary`, or a function like them.
        welfares: What the adversary may ask about. By default `standard_welfares`.
        limit: The most rounds to play. A round is one exploration step or one exploit.
        coins: Make each reward a toss between 0 and the learner's `reward_max`.
        seed: Fixes the simulator and the adversary.

    >>> mdp = fr.examples.trap()
    >>> learner = fr.learning.CertifiedE4(**outline(mdp), reward_max=1, epsilon=1, delta=0.1)
    >>> play(learner, mdp).mistakes
    0
    """
    told = outline(mdp)
    same_pairs = np.array_equal(learner.available, mdp.available)
    if not same_pairs or (learner.n_agents, learner.discount) != (mdp.n_agents, told["discount"]):
        raise ValueError(
            "The learner's states, actions, agents or discount are not the model's. Build it with "
            "**fr.learning.outline(mdp)."
        )
    limit = read_count(limit, "`limit`")
    welfares = standard_welfares(mdp.n_agents) if welfares is None else welfares
    welfares = [welfares] if isinstance(welfares, Welfare) else list(welfares)
    if not welfares:
        raise ValueError("Give the adversary at least one welfare to ask about.")
    simulator, judge = (
        Simulator(mdp, coin=learner.reward_max if coins else None, seed=seed),
        Judge(mdp),
    )
    questions = adversary(learner, welfares, simulator.rng)
    act, observe, step = learner.act, learner.observe, simulator.step

    steps, exploits, mistakes, worst, ended = 0, 0, 0, 0.0, "step limit"
    history = [(0, sets := learner.sets)]
    with progress("Learning", limit, " rounds") as bar:
        try:
            state, welfare = next(questions)
            for done in range(0, limit, 1000):
                for _ in range(min(1000, limit - done)):
                    answer = act(state, welfare)
                    if isinstance(answer, Explore):
                        reward, after = step(state, answer.action)
                        observe(state, answer.action, reward, after)
                        state, steps = after, steps + 1
                        if learner.sets is not sets:
                            history.append((steps, sets := learner.sets))
                    else:
                        loss = judge.loss(state, welfare, answer.policy)
                        exploits, worst = exploits + 1, max(worst, loss)
                        mistakes += loss > learner.epsilon
                        state, welfare = next(questions)
                bar.update(1000)
        except StopIteration:
            ended = "finished"
        except KeyboardInterrupt:
            ended = "interrupted"
    return Trace(mdp, steps, exploits, mistakes, worst, ended, learner.guaranteed, tuple(history))
