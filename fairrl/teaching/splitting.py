"""Douglas–Rachford splitting, for large programs whose factors fill in, as on a random model.

The unknown is one vector u = B @ V for each block. Two conditions on them are easy apart and hard
together: that each lies in the range of its B, with no envy, and that they cover a cheap δ pair by
pair. The method alternates between the two.
"""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np
from scipy import linalg, sparse

from fairrl.progress import progress
from fairrl.teaching.newton import factor
from fairrl.teaching.stack import Stack

STIFFNESS = 25  # how hard the two sides are pulled together; the best on grids and random models
MEMORY = 10
ROUNDS_PER_STATE = 15  # beyond this, the cone program would have been quicker


def candidates(stack: Stack, fill: float) -> Iterator[tuple[np.ndarray, float]]:
    """Ever better (k, m) adjustments, each with a lower bound on the least cost.

    `fill` is the number of entries for each state in the factors of B.T @ B.
    """
    N, k = len(stack.lesson.on), len(stack.weights)
    project, cover = _projector(stack, dense=fill * 3 * min(k, 5) > N), _Cover(stack)

    def step(t: np.ndarray) -> np.ndarray:
        u = project(t)
        return cover(2 * u - t) - u

    with progress("Teaching") as bar:
        wait, rounds = 0, range(ROUNDS_PER_STATE * max(N, 200))
        for count, move in zip(rounds, _accelerated(step, np.zeros_like(stack.need))):
            bar.update()
            if count >= wait and np.vdot(move, move) <= 1e-11 * (cover.norms @ cover.norms + 1e-6):
                yield cover.delta.T, stack.lower_bound(cover.multipliers())
                wait = count + 50 + count // 10


def _projector(stack: Stack, dense: bool) -> Callable:
    """The projection onto values: u = B @ V, with no view rating another above its own."""
    mdp, discounts, own, (views, k) = stack.lesson.mdp, stack.discounts, stack.own, stack.own.shape
    grams = {gamma: (B := mdp.bellman_matrix(gamma)).T @ B for gamma in set(discounts)}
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
        if stack.levelled:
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

    def __init__(self, stack: Stack) -> None:
        self.need, self.equal, self.nonnegative = stack.need, stack.equal * 1.0, stack.nonnegative
        self.apart, self.equalities = np.where(stack.equal, np.inf, 0), self.equal.sum(axis=0)
        self.norms, self.weights = stack.rough_norms(), stack.weights
        self.pull = STIFFNESS * self.weights.mean() / self.norms.mean()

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
