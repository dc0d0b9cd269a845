"""An interior-point method, for large programs whose states fit in a narrow band, as on a grid.

It is Mehrotra's predictor and corrector. What makes it quick is the Newton step. δ drops out pair
by pair, which leaves one banded matrix for each adjustment, tied to the others only through the
values from the start. Arrays here are laid out as (adjustments, pairs or states, views).
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
from scipy import linalg, sparse

from fairrl.progress import progress
from fairrl.teaching.stack import Stack

MOST_STEPS, MOST_POLISH = 150, 25  # in all, and after the gap has closed
SOFTNESS = 1e-8  # no row is stiffer than this allows, or the factors would lose the others


def candidates(stack: Stack, order: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """Ever better (k, m) adjustments, each with a lower bound. `order` lists the N states."""
    rows, norms = _Rows(stack, order), stack.rough_norms()
    free, weights = rows.inequality, stack.weights / stack.weights.mean()
    # Each row has a slack and a multiplier y. The equations' slacks stay 0.
    delta, slack, y = np.zeros(rows.shape[:2]), 1.0 * free, 0.3 * free / norms.mean()
    excess, polished = -rows.need - slack, 0
    with progress("Teaching") as bar, suppress(linalg.LinAlgError):
        for _ in range(MOST_STEPS):
            scale = np.where(free, y, 1)
            stiffness = 1 / (slack / scale + SOFTNESS * norms.mean())
            # Each norm is treated as a square over its last value.
            newton = rows.newton(stiffness, (weights / norms)[:, None], delta, y)
            aim = np.zeros_like(y)  # for each slack times its multiplier
            for predicting in (True, False):
                move, change, dy = newton(aim / scale - slack - excess)
                ds = free * (aim - slack * (y + dy)) / scale
                step = 0.99 / max(1, np.max(-ds[free] / slack[free]), np.max(-dy[free] / y[free]))
                if predicting:
                    shrink = (slack + step * ds) @ (y + step * dy) / (slack @ y)
                    # The norms settle more slowly than the gap, so leave them room to move.
                    goal = max(shrink**3 * (slack @ y), 1e-9 * weights @ norms)
                    aim = free * (goal / free.sum() - ds * dy)
            del newton  # or two sets of factors would be held at once
            delta, slack, y = delta + step * move, slack + step * ds, y + step * dy
            excess += step * (change - ds)

            bar.update()
            gap, norms = slack @ y, np.linalg.norm(delta, axis=1)
            if gap < 3e-7 * (weights @ norms + 1e-3):  # an agent may need no teaching
                polished += 1
                if np.abs(excess).max() < 1e-9:  # even a sliver of envy can buy a visible saving
                    yield delta, stack.lower_bound(rows.split(y)[0].T)
            if polished == MOST_POLISH:
                return
            norms = np.hypot(norms, gap / 10)  # a norm has a corner at 0


class _Rows:
    """The constraints, end to end: B @ V - δ ≥ need, then level - z @ V ≥ 0, then δ ≥ 0."""

    def __init__(self, stack: Stack, order: np.ndarray) -> None:
        mdp, self.shape = stack.lesson.mdp, stack.need.T.shape
        k, m, v = self.shape
        self.counts = k * m * v, k * v * stack.levelled, k * m * stack.nonnegative
        self.need = self.join(stack.need.T, np.zeros((k, v)), np.zeros((k, m)))
        self.inequality = self.join(~stack.equal.T, ~stack.own.T, np.ones((k, m), dtype=bool))
        # The views are interleaved, which keeps the band narrow.
        E, P, gammas = mdp.E[:, order], mdp.P[:, order], sparse.diags_array(stack.discounts)
        self.B = sparse.kron(E, sparse.eye_array(v), "csr") - sparse.kron(P, gammas, "csr")
        self.Z = np.kron(mdp.z[order, None], np.eye(v))
        self.to_band = _band_map(self.B, v)

    def join(self, *parts: np.ndarray) -> np.ndarray:
        """One vector from its (k, m, v), (k, v) and (k, m) parts, less those that do not apply."""
        return np.concatenate([part.ravel()[:count] for part, count in zip(parts, self.counts)])

    def split(self, x: np.ndarray) -> list[np.ndarray]:
        """The reverse, with zeros for the parts that do not apply."""
        k, m, v = self.shape
        parts = zip(np.split(x, np.cumsum(self.counts[:2])), [(k, m, v), (k, v), (k, m)])
        return [part.reshape(shape) if part.size else np.zeros(shape) for part, shape in parts]

    def newton(
        self, stiffness: np.ndarray, curvature: np.ndarray, delta: np.ndarray, y: np.ndarray
    ) -> Callable:
        """Factor the Newton equations, in which dy = stiffness * (wanted - change of the rows).

        Returns a function from `wanted` to the changes of δ, of the rows and of y.
        """
        B, Z, (k, _, v) = self.B, self.Z, self.shape
        (D, D_level, D_sign), levelled = self.split(stiffness), self.counts[1] > 0
        # Eliminating δ leaves a (v, v) weight on each pair. Its diagonal is found without
        # subtraction, since the stiffnesses differ by many orders.
        others = (curvature + D_sign)[..., None] + D @ (1 - np.eye(v))
        total = others[..., 0] + D[..., 0]
        share = D / total[..., None]
        W = -D[..., None] * share[..., None, :]
        W[..., range(v), range(v)] = share * others
        solvers = [_factor((self.to_band @ w.ravel()).reshape(len(Z), -1).T) for w in W]
        if levelled:
            levers = np.array([solve(Z) for solve in solvers])
            K = np.linalg.inv(Z.T @ levers + np.eye(v) / D_level[:, None])

        def direction(wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            (pull, _, pull_sign), nu = self.split(y + stiffness * wanted), self.split(y)[1]
            move = (pull_sign - pull.sum(axis=2) - curvature * delta) / total
            sides = (pull + D * move[..., None]).reshape(k, -1) @ B - nu @ Z.T
            dV = np.array([solve(side) for solve, side in zip(solvers, sides)])
            level, dnu = np.zeros(v), np.zeros((k, v))
            if levelled:  # the multipliers ν of each view must add up to 0
                above = self.split(wanted)[1] + dV @ Z
                level = np.linalg.solve(K.sum(0), nu.sum(0) + np.einsum("kab,kb->a", K, above))
                dnu = np.einsum("kab,kb->ka", K, above - level)
                dV -= np.einsum("kna,ka->kn", levers, dnu)
            u = (B @ dV.T).T.reshape(self.shape)
            move += np.einsum("kmv,kmv->km", share, u)
            change = self.join(u - move[..., None], level - dV @ Z, move)
            dy, _, dy_sign = self.split(stiffness * (wanted - change))
            return move, change, self.join(dy, dnu, dy_sign)

        return direction


def _band_map(B: sparse.csr_array, v: int) -> sparse.coo_array:
    """The linear map from (m, v, v) weights W to the lower band of B.T @ block_diag(W) @ B."""
    entries = B.tocoo()
    pair = sparse.eye_array(B.shape[0] // v, format="csr")[entries.row // v]
    i, j = (pair @ pair.T).nonzero()  # every two entries of one pair
    i, j = (index[entries.col[i] >= entries.col[j]] for index in (i, j))
    below = entries.col[i] - entries.col[j]
    width = int(below.max()) + 1
    places = entries.col[j] * width + below, entries.row[i] * v + entries.row[j] % v
    shape = B.shape[1] * width, B.shape[0] * v
    return sparse.coo_array((entries.data[i] * entries.data[j], places), shape=shape)


def _factor(band: np.ndarray) -> Callable:
    """A solver for the positive definite matrix with this lower band."""
    band[0] *= 1 + 1e-14  # some values can rise for free
    factor = linalg.cholesky_banded(band, overwrite_ab=True, lower=True, check_finite=False)
    return lambda side: linalg.cho_solve_banded((factor, True), side, check_finite=False)
