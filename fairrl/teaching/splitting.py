"""Douglas–Rachford splitting, for large programs that Newton's method does not cover.

The unknown is one vector u = B @ V for each block. Two conditions on them are easy apart and hard
together: that each lies in the range of its B, with no envy, and that they cover a cheap δ pair by
pair. The method alternates between the two. Blocks are laid out as (views, pairs, adjustments),
where a view is an envious agent, or else a discount.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import linalg, sparse

from fairrl.dynamic import Chain
from fairrl.progress import progress
from fairrl.teaching.newton import factor
from fairrl.teaching.reduction import Reduced

STIFFNESS = 25  # how hard the two sides are pulled together; the best on grids and random models
MEMORY = 10
ROUNDS_PER_STATE = 15  # beyond this, the cone program would have been quicker


def candidates(
    reduced: Reduced, nonnegative: bool, unit: float
) -> Iterator[tuple[np.ndarray, float]]:
    """Ever better (k, m) adjustments, each with a lower bound on the least cost."""
    lesson = reduced.lesson
    if not reduced.coupled and len(reduced.own) > 1:  # each agent is a program of its own
        alone = [replace(reduced, own=[b], weights=reduced.weights[[b.payee]]) for b in reduced.own]
        for parts in zip(*(candidates(one, nonnegative, unit) for one in alone)):
            yield np.vstack([delta for delta, _ in parts]), sum(least for _, least in parts)
        return
    if reduced.compared and not reduced.envy and len(lesson.chains) > 1:
        return  # weak envy between discounts converges too slowly
    discounts, need, own = _layout(reduced, unit)
    grams = {gamma: (B := lesson.mdp.bellman_matrix(gamma)).T @ B for gamma in set(discounts)}
    fill = factor(grams[discounts[0]]).nnz / len(lesson.on)
    # With sparse factors, the cone program is quicker.
    if fill < min(100 if reduced.envy else 40, len(lesson.on) / 2):
        return
    project = _projector(
        reduced, discounts, own, grams, dense=fill * 3 * min(own.shape[1], 5) > len(lesson.on)
    )
    cover = _Cover(need, own[:, None] & ~lesson.off[:, None], reduced.weights, nonnegative)

    def step(t: np.ndarray) -> np.ndarray:
        u = project(t)
        return cover(2 * u - t) - u

    with progress("Teaching") as bar:
        wait, rounds = 0, range(ROUNDS_PER_STATE * max(len(lesson.on), 200))
        for count, move in zip(rounds, _accelerated(step, np.zeros_like(need))):
            bar.update()
            if count >= wait and np.vdot(move, move) <= 1e-11 * (cover.norms @ cover.norms + 1e-6):
                least = _lower_bound(reduced, discounts, own, cover)
                yield unit * cover.delta.T, unit * least
                wait = count + 50 + count // 10


def _lower_bound(
    reduced: Reduced, discounts: list[float], own: np.ndarray, cover: "_Cover"
) -> float:
    """A cost that no scheme can beat, by weak duality.

    Weights d on a block's rows cancel its V if they are a flow, B.T @ d = ν z, and the ν cancel
    within each view. Adding up all the rows then bounds δ from below. So the method's multipliers
    are first made into exact flows.
    """
    lesson, mdp = reduced.lesson, reduced.lesson.mdp
    flows = cover.multipliers().transpose(0, 2, 1)
    for gamma, mine, d in zip(discounts, own, flows):
        B, nu = mdp.bellman_matrix(gamma), np.zeros(len(mine))
        if (reduced.compared or reduced.envy) and mdp.z.any():
            nu = (d @ B).sum(axis=1) / mdp.z.sum()
            nu[~mine] = np.maximum(nu[~mine], 0)
            nu[mine] -= nu.sum() / mine.sum()
        for j in np.flatnonzero(mine):  # the target's rows are equations, so any sign will do
            d[j, lesson.on] += lesson.chains[gamma].visits(nu[j] * mdp.z - B.T @ d[j])
        for j in np.flatnonzero(~mine):  # the occupancy of the deviation that the weights describe
            uses = d[j] + 1e-200 * lesson.policy
            policy = uses / np.add.reduceat(uses, mdp.first_pair)[mdp.owner]
            d[j] = nu[j] * Chain(mdp, policy, gamma).occupancy()
    prices = np.minimum(flows.sum(axis=0), 0 if cover.nonnegative else np.inf)
    worst = (np.linalg.norm(prices, axis=1) / reduced.weights).max()
    return max(np.einsum("vkm,vmk->", flows, cover.need) / worst, 0) if worst else 0.0


def _layout(reduced: Reduced, unit: float) -> tuple[list[float], np.ndarray, np.ndarray]:
    """Each view's discount, the needs, and (views, adjustments) booleans for the own blocks."""
    k = len(reduced.weights)
    if reduced.envy:
        discounts, own = [block.discount for block in reduced.own], np.eye(k, dtype=bool)
        need = np.array([[block.need for block in reduced.own]] * k)
        for j, _, asked, i in reduced.envy:  # where it asks nothing, the payee's own need holds
            np.copyto(need[i, j], asked, where=np.isfinite(asked))
    else:  # one discount, or one adjustment
        discounts = sorted({block.discount for block in reduced.own})
        own = np.ones((len(discounts), k), dtype=bool)
        need = np.reshape([block.need for block in reduced.own], (*own.shape, -1))
    return discounts, (need / unit).transpose(0, 2, 1).copy(), own


def _projector(
    reduced: Reduced, discounts: list[float], own: np.ndarray, grams: dict, dense: bool
) -> Callable:
    """The projection onto values: u = B @ V, with no view rating another above its own."""
    mdp, (views, k) = reduced.lesson.mdp, own.shape
    B = sparse.block_diag([mdp.bellman_matrix(gamma) for gamma in discounts], format="csr")
    BT = B.T.tocsr()
    solvers = {
        gamma: linalg.inv(gram.toarray()).__matmul__ if dense else factor(gram).solve
        for gamma, gram in grams.items()
    }
    levers = np.array([solvers[gamma](mdp.z) for gamma in discounts])
    levers = (levers / np.maximum(levers @ mdp.z, 1e-300)[:, None])[:, :, None]
    sizes = np.arange(1, k + 1)
    partial = np.where(sizes < own.sum(axis=1)[:, None], -np.inf, 0)

    def project(t: np.ndarray) -> np.ndarray:
        sides = (BT @ t.reshape(-1, k)).reshape(views, -1, k)
        V = np.array([solvers[gamma](side) for gamma, side in zip(discounts, sides)])
        if reduced.compared or reduced.envy:
            # In each view, average the own values from the start with the others above them.
            worth = mdp.z @ V
            ranked = np.take_along_axis(worth, np.argsort(np.where(own, -np.inf, -worth)), axis=1)
            level = (ranked.cumsum(axis=1) / sizes + partial).max(axis=1, keepdims=True)
            V += levers * (np.where(own, level, np.minimum(worth, level)) - worth)[:, None]
        return (B @ V.reshape(-1, k)).reshape(t.shape)

    return project


class _Cover:
    """The nearest u that covers some δ, trading the distance against the cost of δ.

    Each norm is treated as a square over its last value, which separates the pairs.
    """

    def __init__(
        self, need: np.ndarray, equal: np.ndarray, weights: np.ndarray, nonnegative: bool
    ) -> None:
        self.need, self.equal, self.nonnegative = need, equal * 1.0, nonnegative
        self.apart, self.equalities = np.where(equal, np.inf, 0), self.equal.sum(axis=0)
        self.norms = np.linalg.norm(np.maximum(need, 0).max(axis=0), axis=0) + 1e-3
        self.weights, self.pull = weights, STIFFNESS * weights.mean() / self.norms.mean()

    def __call__(self, u: np.ndarray) -> np.ndarray:
        self.caps = caps = u - self.need
        ranked = list(caps + self.apart)
        for i, j in combinations(range(len(ranked)), 2):  # quicker than np.sort on so short an axis
            ranked[i], ranked[j] = (
                np.minimum(ranked[i], ranked[j]),
                np.maximum(ranked[i], ranked[j]),
            )
        # δ is the mean of the caps that bind, shrunk towards 0. Those are the lowest few.
        total = np.einsum("vmk,vmk->mk", caps, self.equal)
        count = self.equalities + self.weights / (self.pull * self.norms)
        delta = total / count
        for cap in ranked:
            total += cap
            count += 1
            np.minimum(delta, total / count, out=delta)
        self.delta = np.maximum(delta, 0) if self.nonnegative else delta
        self.norms = np.maximum(np.sqrt(np.einsum("mk,mk->k", self.delta, self.delta)), 1e-12)
        return self._covering() + self.need

    def _covering(self) -> np.ndarray:
        return np.maximum(self.caps - self.apart, self.delta)

    def multipliers(self) -> np.ndarray:
        """What a unit more of each need would cost."""
        return self.pull * (self._covering() - self.caps)


def _accelerated(step: Callable, start: np.ndarray) -> Iterator[np.ndarray]:
    """Iterate t += step(t), yielding each step. Anderson's method blends in the last few."""
    # Differences need few digits, and single precision halves the time spent reading them.
    moves, points = np.zeros((2, MEMORY, start.size), dtype=np.float32)
    gram, kept = np.zeros((MEMORY, MEMORY)), 0
    last = step(start).ravel()
    t = plain = start.ravel() + last
    while True:
        move = step(t.reshape(start.shape)).ravel()
        yield move
        if kept and move @ move > 2 * (last @ last):  # the blend made things worse
            t, kept = plain, 0
            continue
        slot, kept, after = kept % MEMORY, kept + 1, t + move
        used = min(kept, MEMORY)
        np.subtract(move, last, out=moves[slot])
        np.subtract(after, plain, out=points[slot])
        gram[slot, :used] = gram[:used, slot] = moves[:used] @ moves[slot]
        ridge = np.diag(1e-7 * gram.diagonal()[:used] + 1e-300)
        blend = np.linalg.solve(gram[:used, :used] + ridge, moves[:used] @ move.astype(np.float32))
        t, last, plain = after - blend.astype(np.float32) @ points[:used], move, after
