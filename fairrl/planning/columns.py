"""Column generation: a growing list of deterministic policies, and the loop that grows it."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from fairrl.dynamic import ROUNDING, Chain, nearly_optimise, optimise
from fairrl.mdp import MDP
from fairrl.policies import choosing
from fairrl.progress import progress


class Columns:
    """Deterministic policies, with their values measured from the (n,) `baseline`.

    Attributes:
        values: (K, n), a row for each policy.
        latest: (n,) the values of the policy that was priced last.
        sizes: (n,) how large each agent's values typically are, for scaling and for tolerances.
    """

    def __init__(self, mdp: MDP, baseline: np.ndarray) -> None:
        self.mdp, self.baseline, self.discount = mdp, baseline, mdp.discount[0]
        self.values = np.empty((0, mdp.n_agents))
        self._choices: dict[bytes, np.ndarray] = {}
        self._guess = np.zeros(len(mdp.z))
        self._visits: np.ndarray | None = None
        if self.discount < 1:
            self._horizon = 1 / (1 - self.discount)
        else:
            self._horizon = optimise(mdp, np.ones(mdp.n_pairs), 1)[1].max()
        self._reward_sizes = np.abs(mdp.R).max(axis=1)
        self.price(1 / np.where(self._reward_sizes, self._reward_sizes, 1), 0.1 * self._horizon)

    def price(self, weights: np.ndarray, tolerance: float) -> float:
        """Add a policy that nearly maximises `weights @ values`. Return what none can exceed."""
        mdp, total = (
            self.mdp,
            weights @ self._reward_sizes or 1,
        )  # so that the guess keeps its scale
        pairs, self._guess, most = nearly_optimise(
            mdp,
            weights / total @ mdp.R,
            self.discount,
            self._guess,
            tolerance / total,
            self._horizon,
        )
        self._visits = self._visit(pairs)
        values = mdp.R.take(pairs, axis=1) @ self._visits - self.baseline
        self.latest = values
        if values.tobytes() not in self._choices:
            small = np.min_scalar_type(mdp.n_actions)
            self._choices[values.tobytes()] = (pairs - mdp.first_pair).astype(small)
            self.values = np.vstack([self.values, values])
            self.sizes = self._sizes()
        return most * total - weights @ self.baseline

    def _sizes(self) -> np.ndarray:
        # Neither one ruinous policy nor a value that is 0 but for rounding may set the scale.
        spread = np.sort(np.abs(self.values), axis=0)
        usual = np.maximum(np.abs(self.values.max(axis=0)), spread[(len(spread) - 1) // 2])
        usual = np.where(usual > 1e-9 * spread[-1], usual, spread[-1])
        usual = np.maximum(usual, 1e-3 * np.abs(self.baseline))
        return np.where(usual, usual, np.where(self._reward_sizes, self._reward_sizes, 1))

    def _visit(self, pairs: np.ndarray) -> np.ndarray:
        """(N,) a policy's visits. They need not be exact, as the final policy is checked anew."""
        chain = Chain(self.mdp, choosing(self.mdp, pairs), self.discount)
        return chain.start_visits(self._visits, accuracy=max(1e-8 / self._horizon, ROUNDING))

    def worth(self, mixture: np.ndarray) -> np.ndarray:
        """(n,) the values of a mixture of the first policies."""
        return mixture @ self.values[: len(mixture)]

    def policy(self, mixture: np.ndarray) -> np.ndarray:
        """(m,) the stationary policy whose occupancy is this mixture of the policies' own."""
        mdp, choices = self.mdp, list(self._choices.values())
        heaviest = choosing(mdp, mdp.first_pair + choices[mixture.argmax()])
        if mixture.max() == 1:
            return heaviest
        d = np.zeros(mdp.n_pairs)
        for k in np.flatnonzero(mixture):
            pairs = mdp.first_pair + choices[k]
            d[pairs] += mixture[k] * self._visit(pairs)
        visits = np.add.reduceat(d, mdp.first_pair)[mdp.owner]
        return np.divide(d, visits, out=heaviest, where=visits > 0)


class Proposal(NamedTuple):
    """A mixture and its welfare, with a plane `offset + weights @ v` that lies above the welfare
    of every v that meets the floors."""

    mixture: np.ndarray
    welfare: float
    weights: np.ndarray
    offset: float


class Master(Protocol):
    """Finds the best mixture of the policies listed so far."""

    def propose(self, tolerance: float) -> Proposal: ...


@dataclass
class Solution:
    """The best mixture found, and the lowest upper bound with the (n,) weights that prove it."""

    mixture: np.ndarray
    welfare: float
    bound: float
    weights: np.ndarray


def generate(columns: Columns, master: Master, aim: float, enough: float = np.inf) -> Solution:
    """Mix and price in turn, until the relative gap is `aim`, or the welfare exceeds `enough`."""
    best = Solution(np.ones(1), -np.inf, np.inf, np.zeros(columns.mdp.n_agents))
    # Planes are weights followed by an offset. The centre is the one with the lowest bound.
    centre, at_centre, curvature = np.append(best.weights, 0), best.weights, 0.0
    useful, idle = False, 0
    with progress("Planning") as bar:
        for _ in range(500 * (10 + len(best.weights))):
            before = best.bound - best.welfare
            best.mixture, best.welfare, weights, offset = master.propose(before / 10)
            size = weights @ np.maximum(np.abs(columns.worth(best.mixture)), 1e-3 * columns.sizes)
            size, gap = min(size, abs(best.welfare) + 1e-3 * size), best.bound - best.welfare
            if best.welfare > enough or gap <= aim * size or idle > 3:
                break

            # Raw weights swing from side to side. So go from the centre only so far that the
            # bound, at the curvature last seen, would rise by less than the gap.
            step = np.append(weights, offset) - centre
            length = np.sum((step[:-1] * columns.sizes) ** 2)
            share = (
                np.sqrt(0.8 * gap / max(curvature * length, 0.8 * gap))
                if useful and gap < np.inf
                else 1
            )
            plane, known = centre + share * step, (columns.values @ weights).max()
            bound = plane[-1] + columns.price(plane[:-1], max(min(gap, size / 10), aim * size) / 10)
            if gap < np.inf and length > 0:
                curvature = step[:-1] @ (columns.latest - at_centre) / (share * length)
            if bound < best.bound:
                best.bound, best.weights, centre, at_centre = (
                    bound,
                    plane[:-1],
                    plane,
                    columns.latest,
                )

            useful = (columns.values @ weights).max() > known + 1e-13 * size
            idle = 0 if useful or best.bound - best.welfare < 0.999 * before else idle + 1
            bar.update()
    return best
