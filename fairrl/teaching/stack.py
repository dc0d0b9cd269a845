"""The reduced program as full arrays, for the two methods that prove a lower bound."""

import numpy as np

from fairrl.dynamic import Chain
from fairrl.teaching.reduction import Reduced


class Stack:
    """A block for each of v views and k adjustments. A view is an envious agent, or a discount.

    Each block asks that B @ V - δ cover its need, exactly so on the target of an own block. If
    the blocks are `levelled`, a view rates its own alike from the start, and no other higher.

    Attributes:
        discounts: Each view's discount.
        need: (v, m, k), in multiples of `unit`.
        own: (v, k) booleans, true for the blocks that teach.
        equal: (v, m, k) booleans, true for the rows that are equations.
    """

    def __init__(self, reduced: Reduced, nonnegative: bool, unit: float) -> None:
        self.lesson, self.weights, self.nonnegative = reduced.lesson, reduced.weights, nonnegative
        self.levelled = bool(reduced.compared or reduced.envy) and bool(self.lesson.mdp.z.any())
        k = len(self.weights)
        if reduced.envy:
            self.discounts, self.own = [b.discount for b in reduced.own], np.eye(k, dtype=bool)
            need = np.array([[block.need for block in reduced.own]] * k)
            for j, _, asked, i in reduced.envy:  # where it asks nothing, the payee's need holds
                np.copyto(need[i, j], asked, where=np.isfinite(asked))
        else:  # one discount, or one adjustment
            self.discounts = sorted({block.discount for block in reduced.own})
            self.own = np.ones((len(self.discounts), k), dtype=bool)
            need = np.reshape([block.need for block in reduced.own], (*self.own.shape, -1))
        self.need = (need / unit).transpose(0, 2, 1).copy()
        self.equal = self.own[:, None] & ~self.lesson.off[:, None]

    def rough_norms(self) -> np.ndarray:
        """(k,) a first guess at the adjustments' norms."""
        return np.linalg.norm(np.maximum(self.need, 0).max(axis=0), axis=0) + 1e-3

    def lower_bound(self, multipliers: np.ndarray) -> float:
        """A cost that no scheme can beat, by weak duality, from rough (v, m, k) multipliers.

        Weights d on a block's rows cancel its V if they are a flow, B.T @ d = ν z, and the ν
        cancel within each view. Adding up all the rows then bounds δ from below. So the
        multipliers are first made into exact flows.
        """
        lesson, mdp = self.lesson, self.lesson.mdp
        flows = multipliers.transpose(0, 2, 1).copy()
        for gamma, mine, d in zip(self.discounts, self.own, flows):
            B, nu = mdp.bellman_matrix(gamma), np.zeros(len(mine))
            if self.levelled:
                nu = (d @ B).sum(axis=1) / mdp.z.sum()
                nu[~mine] = np.maximum(nu[~mine], 0)
                nu[mine] -= nu.sum() / mine.sum()
            for j in np.flatnonzero(mine):  # the target's rows are equations, so any sign will do
                d[j, lesson.on] += lesson.chains[gamma].visits(nu[j] * mdp.z - B.T @ d[j])
            for j in np.flatnonzero(~mine):  # the occupancy of the deviation that d describes
                uses = d[j] + 1e-200 * lesson.policy
                policy = uses / np.add.reduceat(uses, mdp.first_pair)[mdp.owner]
                d[j] = nu[j] * Chain(mdp, policy, gamma).occupancy()
        prices = np.minimum(flows.sum(axis=0), 0 if self.nonnegative else np.inf)
        worst = (np.linalg.norm(prices, axis=1) / self.weights).max()
        return max(np.einsum("vkm,vmk->", flows, self.need) / worst, 0) if worst else 0.0
