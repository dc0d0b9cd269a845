"""The teaching program after every exact shortcut. Chapter 6 derives them.

Rewards drop out in favour of deficits, and what is left is made of *blocks*. A block asks for
values V, under one discount, such that B @ V - δ is at least its `need` on every pair.
"""

from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

import numpy as np

from fairrl.dynamic import reached
from fairrl.teaching.lesson import Lesson


class Block(NamedTuple):
    """One adjustment, seen under one discount."""

    payee: int  # whose adjustment
    discount: float
    need: np.ndarray  # (m,), with -inf where nothing is asked
    viewer: int = -1  # in an envy block, who must not envy the payee


@dataclass
class Reduced:
    """A program over k distinct adjustments.

    Attributes:
        kind: (n,) which adjustment each agent gets.
        weights: (k,) how many agents get each.
        own: Blocks that teach. On the target they hold with equality, so V is the value of δ.
        envy: Blocks in which z @ V may not exceed the viewer's own. Under the payee's discount,
            V differs from the payee's only in the states that are `unreached`.
        compared: Pairs (i, j) such that i must value δ_i at least as much as δ_j. If they share a
            discount, exactly as much.
    """

    lesson: Lesson
    kind: np.ndarray
    weights: np.ndarray
    own: list[Block]
    envy: list[Block]
    compared: list[tuple[int, int]]
    unreached: dict[float, np.ndarray]

    @property
    def coupled(self) -> bool:
        """Whether fairness ties the blocks together."""
        return bool(self.compared or self.envy or len(self.own) > len(self.weights))


def reduce(lesson: Lesson, margin: float, fairness: str | None, counts: np.ndarray) -> Reduced:
    """Apply the shortcuts. Agent i stands for `counts[i]` agents."""
    mdp, deficits = lesson.mdp, lesson.deficits(margin)
    if fairness == "sef":  # one adjustment, and only the largest deficit matters under a discount
        own = [Block(0, g, deficits[mdp.discount == g].max(axis=0)) for g in lesson.chains]
        return Reduced(
            lesson, np.zeros(mdp.n_agents, int), counts.sum(keepdims=True), own, [], [], {}
        )

    # By convexity, some optimum treats identical agents alike.
    firsts: dict[tuple, int] = {}
    twin = [firsts.setdefault((mdp.discount[i], R.tobytes()), i) for i, R in enumerate(mdp.R)]
    agents, kind = np.unique(twin, return_inverse=True)
    gammas = mdp.discount[agents]
    own = [Block(j, gammas[j], deficits[agent]) for j, agent in enumerate(agents)]
    reduced = Reduced(lesson, kind, np.bincount(kind, counts), own, [], [], {})

    # Agents with one discount are paid alike, so the first can speak for them all.
    for i in np.unique(gammas, return_index=True)[1] if fairness else []:
        others = (gammas == gammas[i]) | (fairness == "wef")  # envy blocks cover the rest
        reduced.compared += [(i, j) for j in np.flatnonzero(others).tolist() if j != i]
    if fairness == "ef":
        _add_envy_blocks(reduced, lesson.temptation[agents], gammas)
    return reduced


def _add_envy_blocks(reduced: Reduced, temptation: np.ndarray, gammas: np.ndarray) -> None:
    lesson, mdp = reduced.lesson, reduced.lesson.mdp
    exposed = {}
    for gamma in lesson.chains:
        reduced.unreached[gamma] = unreached = ~reached(mdp, lesson.policy, gamma)
        exposed[gamma] = (mdp.E @ unreached + gamma * (mdp.P @ unreached)) > 0
    for i, j in permutations(range(len(gammas)), 2):
        gamma, need = gammas[i], temptation[i]
        if gamma == gammas[j]:
            # Equal pay leaves i nothing to gain wherever the target goes. Away from unreached
            # states, that is one more need in the payee's own block.
            own = reduced.own[j].need
            np.maximum(own, need, out=own, where=~exposed[gamma])
            need = np.where(exposed[gamma], need, -np.inf)
        if np.isfinite(need).any():
            reduced.envy.append(Block(j, gamma, need, viewer=i))
