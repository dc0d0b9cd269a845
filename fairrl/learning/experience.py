"""The samples that a learner has recorded, and the empirical model that they make."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from fairrl.mdp import MDP


class Experience:
    """Running totals for the m available pairs. Plain lists are the quickest to add to."""

    def __init__(self, available: np.ndarray, n_agents: int, discount: float) -> None:
        self.available, self.discount, m = available, discount, int(available.sum())
        self.counts = [0] * m
        self._totals = [[0.0] * n_agents for _ in range(m)]
        self._slots: list[dict[int, int]] = [{} for _ in range(m)]
        self._pairs: list[int] = []
        self._successors: list[int] = []
        self._hits: list[int] = []

    def record(self, pair: int, reward: tuple[float, ...], successor: int) -> int:
        """Add one sample, and return the pair's new count."""
        slots, totals = self._slots[pair], self._totals[pair]
        if successor not in slots:
            slots[successor] = len(self._hits)
            self._pairs.append(pair)
            self._successors.append(successor)
            self._hits.append(0)
        self._hits[slots[successor]] += 1
        for i, amount in enumerate(reward):
            totals[i] += amount
        self.counts[pair] = count = self.counts[pair] + 1
        return count

    def snapshot(self) -> "Snapshot":
        """A copy of the totals as they stand."""
        whole = (
            np.array(x, dtype=int) for x in (self.counts, self._pairs, self._successors, self._hits)
        )
        return Snapshot(self.available, self.discount, np.array(self._totals), *whole)


@dataclass(frozen=True)
class Snapshot:
    """The samples at one moment. `hits[k]` counts the moves from `pairs[k]` to `successors[k]`."""

    available: np.ndarray  # (S, A)
    discount: float
    totals: np.ndarray  # (m, n) summed rewards
    counts: np.ndarray  # (m,)
    pairs: np.ndarray
    successors: np.ndarray
    hits: np.ndarray

    @cached_property
    def chances(self) -> np.ndarray:
        """The observed frequency of each move."""
        return self.hits / self.counts[self.pairs]

    def expect(self, values: np.ndarray) -> np.ndarray:
        """(m,) the mean of (S,) values after each pair, and 0 for a pair with no sample."""
        return np.bincount(self.pairs, self.chances * values[self.successors], len(self.counts))

    @cached_property
    def model(self) -> MDP:
        """The empirical model. A pair with no sample stays put and pays nothing."""
        (S, A), rows = self.available.shape, np.flatnonzero(self.available)
        untried = rows[self.counts == 0]
        places = np.append(rows[self.pairs], untried), np.append(self.successors, untried // A)
        chances = np.append(self.chances, np.ones(len(untried)))
        rewards = np.zeros((self.totals.shape[1], S, A))
        rewards[:, self.available] = self.totals.T / np.maximum(self.counts, 1)
        return MDP.from_arrays(
            sparse.csr_array((chances, places), shape=(S * A, S)),
            rewards,
            discount=self.discount,
            start=0,
            available=self.available,
        )
