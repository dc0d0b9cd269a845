"""A model together with its target policy, and what follows from the two alone."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from fairrl.dynamic import ROUNDING, Chain
from fairrl.inputs import read_number
from fairrl.mdp import MDP
from fairrl.policies import choosing, read_target

NOTIONS = (None, "wef", "ef", "sef")


def read_fairness(fairness: Any) -> str | None:
    """One of `NOTIONS`, in any letter case."""
    notion = fairness.lower() if isinstance(fairness, str) else fairness
    if notion not in NOTIONS:
        raise ValueError(f"`fairness` must be None, 'wef', 'ef' or 'sef', not {fairness!r}.")
    return notion


def read_margin(margin: Any) -> float:
    """The paper's ε."""
    return read_number(margin, "The margin", low=0)


class Lesson:
    """What the teacher wants, over the model's m pairs and N non-terminal states.

    Attributes:
        on: (N,) the target's pairs.
        off: (m,) booleans, true for every other pair.
        chains: The target's Markov chain under each distinct discount.
    """

    def __init__(self, mdp: MDP, target: Any) -> None:
        self.mdp = mdp
        self.on = read_target(mdp, target)
        self.policy = choosing(mdp, self.on)
        self.off = self.policy == 0
        self.chains = {gamma: Chain(mdp, self.policy, gamma) for gamma in np.unique(mdp.discount)}

    def gains(self, rewards: np.ndarray, discount: float) -> np.ndarray:
        """(m,) Q - V: the gain from taking a pair once, and the target ever after."""
        q = rewards + discount * (self.mdp.P @ self.chains[discount].values(rewards))
        return q - q[self.on][self.mdp.owner]

    def agent_gains(self, rewards: np.ndarray) -> np.ndarray:
        """(n, m) gains for (n, m) rewards, each under its agent's discount."""
        return np.array([self.gains(*agent) for agent in zip(rewards, self.mdp.discount)])

    @cached_property
    def temptation(self) -> np.ndarray:
        """(n, m) each agent's gains before any adjustment."""
        return self.agent_gains(self.mdp.R)

    @cached_property
    def occupancy(self) -> dict[float, np.ndarray]:
        """The target's (m,) occupancy under each distinct discount."""
        return {gamma: chain.occupancy() for gamma, chain in self.chains.items()}

    def noise(self, rewards: np.ndarray) -> float:
        """How far rounding may move a gain or a value of the (n, m) rewards."""
        largest = np.abs(rewards).max(axis=0)
        patient = self.chains[self.mdp.discount.max()]
        return float(10 * ROUNDING * patient.values(largest).max())

    def deficits(self, margin: float) -> np.ndarray:
        """(n, m) how far each off-target pair is from losing by the margin, and 0 on target."""
        return self.temptation + margin * self.off


def deficits(mdp: MDP, target: Any, *, margin: float) -> np.ndarray:
    """(n, S, A) margin + Q(s, a) - Q(s, target) off the target, with no adjustment.

    An agent needs teaching exactly when one of its deficits is positive.

    >>> deficits(fr.examples.evening(), {"home": "picnic"}, margin=0.1)[0]
    array([[ 1.1, -1.9,  0. ]])
    """
    return mdp.to_grid(Lesson(mdp, target).deficits(read_margin(margin)))
