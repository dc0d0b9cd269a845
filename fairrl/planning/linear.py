"""The best mixture by linear programming, for any welfare but a smooth power mean."""

import highspy
import numpy as np

from fairrl.errors import SolverFailed
from fairrl.planning.columns import Columns, Proposal
from fairrl.welfare import Gini, PowerMean, Welfare

OPTIONS: dict = {
    "output_flag": False,
    "presolve": "off",
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
    "small_matrix_value": 1e-12,
}
# A new column suits the primal method. Floors that leave only one point can defeat either method,
# so later attempts lower them a hair.
PRIMAL, DUAL = 4, 1
ATTEMPTS = [(method, slack) for slack in (0, 1e-10, 1e-9, 1e-8, 1e-7) for method in (PRIMAL, DUAL)]


class LinearMaster:
    """Maximise the welfare of the `members` (n booleans), with every value above its floor.

    An egalitarian welfare may measure each value from an `origin`, and `per` some unit.

    The first n variables are the values, each divided by its size. The first n rows tie them to
    the mixture, so the duals of those rows are the weights. The program is kept between rounds,
    and the simplex method carries on from where it was.
    """

    def __init__(
        self,
        columns: Columns,
        welfare: Welfare,
        members: np.ndarray,
        floors: np.ndarray,
        start: np.ndarray,
        origin: np.ndarray | float = 0.0,
        per: np.ndarray | float = 1.0,
    ) -> None:
        self.columns, self.welfare, self.floors, self.best = columns, welfare, floors, start
        self.members = np.flatnonzero(members)
        self.origin = np.broadcast_to(origin, members.shape)[self.members]
        self.per = np.broadcast_to(per, members.shape)[self.members]
        self.exact = isinstance(welfare, PowerMean | Gini)
        self.tangents: list[tuple[np.ndarray, float, np.ndarray]] = []
        self._build()

    def _score(self, mixture: np.ndarray) -> tuple[np.ndarray, float]:
        v = (self.columns.worth(mixture)[self.members] - self.origin) / self.per
        v = np.maximum(v, 0) if self.welfare.needs_nonnegative else v
        return v, self.welfare.score(v)

    def _variable(self, cost: float = 0, low: float = -np.inf) -> int:
        self.lp.addCol(-cost, low, np.inf, 0, [], [])
        return self.lp.getNumCol() - 1

    def _at_most(self, variables: list, factors: list[float], bound: float) -> None:
        largest = max(map(abs, factors))
        self.lp.addRow(
            -np.inf, bound / largest, len(variables), variables, np.divide(factors, largest)
        )

    def _build(self) -> None:
        self.lp, self.sizes = highspy.Highs(), self.columns.sizes
        self.mixed: list[int] = []
        for name, value in OPTIONS.items():
            self.lp.setOptionValue(name, value)
        for floor in self.floors / self.sizes:
            self.lp.addRow(0, 0, 1, [self._variable(low=floor)], [1.0])
        self.lp.addRow(1, 1, 0, [], [])
        sizes, welfare = self.sizes[self.members] / self.per, self.welfare
        if isinstance(welfare, Gini):
            self._add_gini(np.array(welfare.weights))
        elif isinstance(welfare, PowerMean) and welfare.p == -np.inf:
            self._add_gini(np.eye(len(sizes))[0])
        else:  # a function is the least of its tangent planes, and a linear one has only one
            self.tangents = self.tangents or [self._tangent(self.best)]
            self.unit = self.tangents[-1][2] @ sizes or 1.0
            self.top = self._variable(cost=1)
            for tangent in self.tangents:
                self._add_tangent(*tangent)

    def _add_gini(self, weights: np.ndarray) -> None:
        """A Gini welfare is a positive combination of the sums of the k smallest values. That sum
        is the largest k t - Σ max(t - v_i, 0) over all levels t."""
        self.unit = Gini(weights).score(self.sizes[self.members] / self.per)
        level = self.unit / weights.sum()
        for k, step in enumerate(-np.diff(weights, append=0) / weights.sum(), start=1):
            if step == 0:
                continue
            t = self._variable(cost=k * step)
            for i, origin, per in zip(self.members, self.origin, self.per):
                below = [self._variable(cost=-step, low=0)] if k > 1 else []
                factors = [level, -self.sizes[i] / per] + [-level] * len(below)
                self._at_most([t, i, *below], factors, -origin / per)

    def _tangent(self, mixture: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        v, height = self._score(mixture)
        slopes = np.asarray(self.welfare.gradient(v), dtype=float)
        if slopes.shape != v.shape or not np.isfinite([height, *slopes]).all() or slopes.min() < 0:
            raise ValueError(
                f"At values {v}, the welfare is {height} and its gradient is {slopes}. Both must "
                "be finite, with one slope for each agent and none negative."
            )
        for u, other, tilt in self.tangents:
            excess = max(other - height - slopes @ (u - v), height - other - tilt @ (v - u))
            if excess > 1e-7 * (abs(height) + abs(other) + (slopes + tilt) @ (abs(u) + abs(v))):
                raise ValueError(
                    f"The welfare rises above a tangent plane between values {u} and {v}. Either "
                    "it is not concave, or its gradient is wrong."
                )
        return v, height, slopes

    def _add_tangent(self, v: np.ndarray, height: float, slopes: np.ndarray) -> None:
        factors = [self.unit, *(-slopes * self.sizes[self.members])]
        self._at_most([self.top, *self.members], factors, height - slopes @ v)

    def _solve(self) -> Proposal:
        """The optimum of the linear program, whose welfare may be an overestimate."""
        n, values = len(self.sizes), self.columns.values
        for row in values[len(self.mixed) :]:
            self.mixed.append(self.lp.getNumCol())
            self.lp.addCol(0, 0, np.inf, n + 1, np.arange(n + 1), np.append(-row / self.sizes, 1))
        for method, slack in ATTEMPTS:
            self.lp.setOptionValue("simplex_strategy", method)
            if slack:
                self.lp.changeColsBounds(
                    n, np.arange(n), self.floors / self.sizes - slack, np.full(n, np.inf)
                )
            self.lp.run()
            if self.lp.getModelStatus() == highspy.HighsModelStatus.kOptimal:
                break
            self.lp.clearSolver()
        else:
            raise SolverFailed("The linear program that mixes the policies could not be solved.")
        solution = self.lp.getSolution()
        mixture = np.array(solution.col_value).take(self.mixed)
        mixture[mixture < 1e-15] = 0
        weights = np.maximum(-np.array(solution.row_dual[:n]), 0) * self.unit / self.sizes
        top = -self.lp.getObjectiveValue() * self.unit
        return Proposal(mixture / mixture.sum(), top, weights, top - (values @ weights).max())

    def propose(self, tolerance: float) -> Proposal:
        sizes = self.columns.sizes
        if sizes is not self.sizes and np.abs(np.log(sizes / self.sizes)).max() > 2:
            self._build()
        for _ in range(50):
            outer = self._solve()
            if self.exact:
                return outer._replace(welfare=self._score(outer.mixture)[1])
            # A tangent half way to the program's optimum either cuts that off or improves the best.
            inner = np.pad(self.best, (0, len(outer.mixture) - len(self.best)))
            middle = (inner + outer.mixture) / 2
            self.tangents.append(self._tangent(middle))
            self._add_tangent(*self.tangents[-1])
            with np.errstate(divide="ignore"):
                self.best = max(outer.mixture, middle, inner, key=lambda x: self._score(x)[1])
            welfare = self._score(self.best)[1]
            if outer.welfare - welfare <= max(tolerance, 1e-10 * self.unit):
                break
        return outer._replace(mixture=self.best, welfare=welfare)
