"""Column generation: a growing list of deterministic policies, and the loop that grows it."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from fairrl.dynamic import ROUNDING, Chain, nearly_optimise, optimise
from fairrl.mdp import MDP
from fairrl.policies import choosing
from fairrl.progress import progress


class Columns:
    """Deterministic policies, with their values measured from the (n,) `baseline`.

    Attributes:
        values: (K, n), a row for each policy.
        hasty: Whether to solve roughly, as suits most large models.
        latest: (n,) the values of the policy that was priced last.
        sizes: (n,) how large each agent's values typically are, for scaling and for tolerances.
    """

    def __init__(self, mdp: MDP, baseline: np.ndarray, hasty: bool) -> None:
        self.hasty = hasty
        self.mdp, self.baseline, self.discount = mdp, baseline, mdp.discount[0]
        self.values = np.empty((0, mdp.n_agents))
        self._policies: list[tuple[np.ndarray, np.ndarray]] = []
        self.sizes = np.ones(mdp.n_agents)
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
        mdp = self.mdp
        total = weights @ self._reward_sizes or 1  # so that the guess keeps its scale
        pairs, self._guess, most = nearly_optimise(
            mdp,
            weights / total @ mdp.R,
            self.discount,
            self._guess,
            tolerance / total,
            self._horizon,
        )
        chain = Chain(mdp, choosing(mdp, pairs), self.discount)
        self._visits = chain.start_visits(
            self._visits, max(3e-7 * self.hasty / self._horizon, ROUNDING)
        )
        self.latest = values = mdp.R.take(pairs, axis=1) @ self._visits - self.baseline
        # Iteration's rounding must not pass for progress.
        noise = (
            ROUNDING * self._horizon * sparse.issparse(mdp.quick_P) * np.abs(values + self.baseline)
        )
        if not (np.abs(self.values - values) <= noise).all(axis=1).any():
            choices = (pairs - mdp.first_pair).astype(np.min_scalar_type(mdp.n_actions))
            self._policies.append((choices, self._visits))
            self.values = np.vstack([self.values, values])
            if len(self.values) < 8 or (np.abs(values) > 1.5 * self.sizes).any():
                self.sizes = self._sizes()
        return most * total - weights @ self.baseline

    def _sizes(self) -> np.ndarray:
        # Neither one ruinous policy nor a value that is 0 but for rounding may set the scale.
        spread = np.sort(np.abs(self.values), axis=0)
        usual = np.maximum(np.abs(self.values.max(axis=0)), spread[(len(spread) - 1) // 2])
        usual = np.where(usual > 1e-9 * spread[-1], usual, spread[-1])
        usual = np.maximum(usual, 1e-3 * np.abs(self.baseline))
        return np.where(usual, usual, np.where(self._reward_sizes, self._reward_sizes, 1))

    def worth(self, mixture: np.ndarray) -> np.ndarray:
        """(n,) the values of a mixture of the first policies."""
        return mixture @ self.values[: len(mixture)]

    def visits(self, mixture: np.ndarray) -> np.ndarray:
        """(N,) the visits of a mixture."""
        return np.sum([mixture[k] * self._policies[k][1] for k in np.flatnonzero(mixture)], axis=0)

    def policy(self, mixture: np.ndarray) -> np.ndarray:
        """(m,) the stationary policy whose occupancy is this mixture of the policies' own."""
        mdp, (choices, visits) = self.mdp, zip(*self._policies)
        heaviest = choosing(mdp, mdp.first_pair + choices[mixture.argmax()])
        if mixture.max() == 1:
            return heaviest
        d = np.zeros(mdp.n_pairs)
        for k in np.flatnonzero(mixture):
            d[mdp.first_pair + choices[k]] += mixture[k] * visits[k]
        total = self.visits(mixture)[mdp.owner]
        return np.divide(d, total, out=heaviest, where=total > 0)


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
    # A good policy costs much less than a proof that it is good. So in haste the bound
    # starts as an estimate, and is proved only when the estimate says that we are done.
    useful, idle, estimating = False, 0, columns.hasty
    with progress("Planning") as bar:
        for _ in range(500 * (10 + len(best.weights))):
            before = best.bound - best.welfare
            best.mixture, best.welfare, weights, offset = master.propose(before / 10)
            size = weights @ np.maximum(np.abs(columns.worth(best.mixture)), 1e-3 * columns.sizes)
            size, gap = min(size, abs(best.welfare) + 1e-3 * size), best.bound - best.welfare
            if estimating and (gap <= 0.7 * aim * size or idle > 0):
                best.bound = centre[-1] + columns.price(centre[:-1], aim * size / 10)
                estimating, idle = False, 0
                continue
            if best.welfare > enough or not estimating and (gap <= aim * size or idle > 3):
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
            tolerance = np.sqrt(min(gap, size) * size) if estimating else max(gap, aim * size) / 10
            most = columns.price(plane[:-1], min(tolerance, size / 10))
            bound = plane[-1] + ((columns.values @ plane[:-1]).max() if estimating else most)
            if gap < np.inf and length > 0:
                curvature = step[:-1] @ (columns.latest - at_centre) / (share * length)
            if bound < best.bound:
                best.bound, best.weights = bound, plane[:-1]
                centre, at_centre = plane, columns.latest

            useful = (columns.values @ weights).max() > known + 1e-13 * size
            idle = 0 if useful or best.bound - best.welfare < 0.999 * before else idle + 1
            bar.update()
    if estimating:
        best.bound = np.inf
    return best
