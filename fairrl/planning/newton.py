"""The best mixture for a smooth power mean, by Newton's method."""

import clarabel
import numpy as np
from scipy import optimize, sparse

from fairrl.planning.columns import Columns, Proposal
from fairrl.welfare import PowerMean, power_mean

SETTINGS = clarabel.DefaultSettings()
SETTINGS.verbose = False
SETTINGS.tol_feas = SETTINGS.tol_gap_abs = SETTINGS.tol_gap_rel = 1e-12
SETTINGS.equilibrate_enable = False  # the program is scaled already
SETTINGS.direct_solve_method = "qdldl"


class NewtonMaster:
    """Maximise a power mean of the `members` (n booleans), with every value above its floor.

    It starts from a mixture that meets the floors and gives each member more than 0. Power cones
    would do this in one solve, but they fail when p is near 0, near 1 or very negative.
    """

    def __init__(
        self,
        columns: Columns,
        welfare: PowerMean,
        members: np.ndarray,
        floors: np.ndarray,
        start: np.ndarray,
    ) -> None:
        self.columns, self.members, self.floors, self.mixture = columns, members, floors, start
        self.welfare, self.p, self.shares = welfare, welfare.p, welfare.shares(members.sum())
        self.weights, self.cushion = np.zeros(len(members)), 0.0

    def _values(self, mixture: np.ndarray) -> np.ndarray:
        """The members' values, cushioned from 0, where the slope is infinite."""
        values = np.maximum(self.columns.worth(mixture), 0)
        return (values + self.cushion * self.columns.sizes)[self.members]

    def propose(self, tolerance: float) -> Proposal:
        columns, values = self.columns, self.columns.values
        self.mixture = np.pad(self.mixture, (0, len(values) - len(self.mixture)))
        # For p > 0 the optimum may all but starve an agent, and Newton's steps would jam there.
        # So the cushion starts thick, and thins whenever it is the main error.
        loose = tolerance / self.welfare.score(columns.sizes[self.members])
        self.cushion = min(max(loose / 100, 1e-10), 1e-3) if self.p > 0 else 1e-14
        last = (-np.inf, np.inf)
        for _ in range(20):
            goal, slopes, lift = self._newton_step()
            self.mixture = self._tidy(self._best_on_line(self.mixture, goal))
            bare, soft = (
                np.maximum(columns.worth(self.mixture), 0)[self.members],
                self._values(self.mixture),
            )
            welfare = self.welfare.score(bare)
            # Hölder's inequality: W(v) ≤ slopes @ v for all v ≥ 0, once their dual mean is 1.
            dual_mean = power_mean(slopes / self.shares, self.p / (self.p - 1), self.shares)
            self.weights = lift / dual_mean
            offset = -self.weights @ np.where(lift > 0, self.floors, 0)
            self.weights[self.members] += slopes / dual_mean
            gap = offset + (values @ self.weights).max() - welfare
            if gap <= max(tolerance, 1e-10 * welfare):
                break
            if self.welfare.score(soft) - slopes @ (soft - bare) / dual_mean - welfare > gap / 2:
                self.cushion = max(self.cushion / 30, 1e-14)
            elif welfare <= last[0] * (1 + 1e-12) and gap > last[1] / 2:
                break  # the solver's precision is used up
            last = welfare, gap
        return Proposal(self.mixture, welfare, self.weights, offset)

    def _newton_step(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Maximise the mean's quadratic model. Returns a mixture, and the duals of the members'
        values and of the floors.

        If each v_i grows by the fraction c + e_i, the mean grows by about the fraction
        c + Σ z_i (e_i - (1 - p) e_i² / 2), at the best c. Here z_i is agent i's share of the slope.
        """
        columns, sizes = self.columns, self.columns.sizes
        v = self._values(self.mixture)
        mean, gradient = self.welfare.score(v), self.welfare.gradient(v)
        z, n = gradient * v / mean, len(v)
        # Policies that are unused and far from the best would only slow the solve.
        merit = np.where(self.mixture > 0, np.inf, columns.values @ self.weights)
        keep = np.argsort(merit, kind="stable")[-(np.count_nonzero(self.mixture) + n + 10) :]
        values, K = columns.values[keep], len(keep)
        floored = np.flatnonzero(values.min(axis=0) < self.floors)
        row = np.sqrt(v * sizes[self.members])

        A = np.zeros((n + 1 + len(floored) + K, K + n + 1))  # the variables are (mixture, e, c)
        A[:n] = np.column_stack([-values[:, self.members].T, np.diag(row), v]) / row[:, None]
        A[n:, :K] = np.vstack([np.ones(K), -(values / sizes).T[floored], -np.eye(K)])
        least = np.minimum(self.floors, columns.worth(self.mixture)) / sizes
        b = np.concatenate(
            [(self.cushion * sizes[self.members] - v) / row, [1], -least[floored], np.zeros(K)]
        )
        stretch = row / v  # e is stretched, so that an agent near 0 does not spoil the scaling
        curvature = np.concatenate([np.zeros(K), (1 - self.p) * z * stretch**2, [0]])
        cost = np.concatenate([np.zeros(K), -z * stretch, [-1]])
        cones = [clarabel.ZeroConeT(n + 1), clarabel.NonnegativeConeT(len(floored) + K)]
        problem = sparse.csc_array(np.diag(curvature)), cost, sparse.csc_array(A), b, cones
        solution = clarabel.DefaultSolver(*problem, SETTINGS).solve()

        goal, lift = np.zeros(len(self.mixture)), np.zeros(len(sizes))
        goal[keep], duals = np.maximum(solution.x[:K], 0), np.nan_to_num(solution.z) * mean
        lift[floored] = np.maximum(duals[n + 1 : n + 1 + len(floored)], 0) / sizes[floored]
        sound = abs(goal.sum() - 1) < 1e-6 and self._meets_floors(goal / goal.sum(), self.mixture)
        slopes = np.where(duals[:n] > 0, duals[:n] / row, gradient)
        return goal / goal.sum() if sound else self.mixture, slopes, lift

    def _best_on_line(self, here: np.ndarray, there: np.ndarray) -> np.ndarray:
        v, u = self._values(here), self._values(there)

        def slope(t: float) -> float:
            return self.welfare.gradient((1 - t) * v + t * u) @ (u - v)

        if slope(1) >= 0 or slope(0) <= 0:
            return there if slope(1) >= 0 else here
        t = optimize.brentq(slope, 0, 1, xtol=1e-14, rtol=1e-10, disp=False)
        return (1 - t) * here + t * there

    def _meets_floors(self, mixture: np.ndarray, before: np.ndarray) -> bool:
        allowed = np.minimum(self.floors - 1e-9 * self.columns.sizes, self.columns.worth(before))
        return bool((self.columns.worth(mixture) >= allowed).all())

    def _tidy(self, mixture: np.ndarray) -> np.ndarray:
        """Drop the traces that an interior-point solver leaves, where that costs nothing."""
        least = self.welfare.score(self._values(mixture)) * (1 - 1e-14)
        for trace in (1e-4, 1e-7, 1e-10, 1e-13):
            tidy = np.where(mixture > trace, mixture, 0)
            tidy /= tidy.sum()
            if (
                self._meets_floors(tidy, mixture)
                and self.welfare.score(self._values(tidy)) >= least
            ):
                return tidy
        return mixture
