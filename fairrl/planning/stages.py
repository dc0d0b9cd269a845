"""The planner's stages: meet the floors, maximise the welfare, break the ties."""

from typing import Any, NoReturn

import numpy as np

from fairrl.errors import Infeasible, SolverFailed
from fairrl.planning.columns import Columns, Solution, generate
from fairrl.planning.linear import LinearMaster
from fairrl.planning.newton import NewtonMaster
from fairrl.welfare import Egalitarian, PowerMean, Welfare, power_mean

EXACT = 1e-10  # the relative gap at which a stage counts as solved exactly


class Search:
    """The state that passes from stage to stage.

    Attributes:
        mixture: The mixture so far. It always meets the floors.
        floors: (n,) they rise as agents' values are settled.
        stuck: (n,) booleans: the agents that a power mean counts, but who cannot get above 0.
    """

    def __init__(self, columns: Columns) -> None:
        n = columns.mdp.n_agents
        self.columns, self.mixture = columns, np.ones(1)
        self.floors, self.stuck = np.full(n, -np.inf), np.zeros(n, dtype=bool)
        small = isinstance(columns.mdp.quick_P, np.ndarray)  # where the last digits are nearly free
        self.aim = EXACT if small else 9e-7 if columns.hasty else 1e-8

    def _raise_the_least(
        self, members: np.ndarray, aim: float, enough: float, **measure: Any
    ) -> Solution:
        master = LinearMaster(
            self.columns, Egalitarian(), members, self.floors, self.mixture, **measure
        )
        found = generate(self.columns, master, aim, enough)
        self.mixture = found.mixture
        return found

    def meet(self, floors: np.ndarray, problem: str, advice: str) -> None:
        """Add (n,) floors, or raise Infeasible with the `problem`, the reason and the `advice`."""
        columns = self.columns
        if (columns.worth(self.mixture) < floors).any():
            measure = {"origin": floors, "per": columns.sizes}
            weights = self._raise_the_least(np.isfinite(floors), EXACT, 0, **measure).weights
            # The floors are impossible if, with these weights, they add up to more than any policy.
            asked = weights @ np.where(weights > 0, np.maximum(floors, self.floors), 0)
            slack = 1e-9 * weights @ columns.sizes
            if columns.price(weights, slack) < asked - slack:
                self._explain(floors, weights, problem, advice)
            if (columns.worth(self.mixture) < floors - 1e-7 * columns.sizes).any():
                raise SolverFailed("Could not tell whether any policy meets the floors.")
        self.floors = np.maximum(self.floors, np.minimum(floors, columns.worth(self.mixture)))

    def _explain(
        self, floors: np.ndarray, weights: np.ndarray, problem: str, advice: str
    ) -> NoReturn:
        columns, lines = self.columns, []
        nearest = columns.worth(self.mixture) + columns.baseline
        for i in np.flatnonzero(np.isfinite(floors) & (weights > 0))[:6]:
            alone = (
                columns.price(np.eye(len(floors))[i], 1e-8 * columns.sizes[i]) + columns.baseline[i]
            )
            lines += [
                f"{columns.mdp.agents[i]!r} needs {floors[i] + columns.baseline[i]:.7g} and gets "
                f"{nearest[i]:.7g} (at most {alone:.7g} if nobody else counted)"
            ]
        raise Infeasible(
            f"{problem} Under the policy that comes closest, {'; '.join(lines)}. {advice}"
        )

    def maximise(self, welfare: Welfare, members: np.ndarray) -> Solution:
        """Maximise the welfare of the `members`, then break its ties."""
        first = found = self._solve(welfare, members)
        free = members.copy()
        while True:
            # An agent with real weight in the certificate cannot gain unless the welfare falls.
            values = self.columns.worth(self.mixture)
            pull = found.weights * np.maximum(np.abs(values), 1e-3 * self.columns.sizes) * free
            settled = free & (pull >= 1e-2 * pull.max())
            proved = found.bound - found.welfare <= 1e-5 * pull.sum()
            if welfare.needs_nonnegative and not proved:  # Newton stalled, so turn to leximin
                settled[:] = False
            # A power mean of some agents can be raised on its own. Otherwise nobody may lose.
            mean = welfare if isinstance(welfare, PowerMean) and settled.any() else None
            held = settled if mean else free
            self.floors = np.where(held, values, np.minimum(self.floors, values))
            rest = free & ~settled
            if rest.any():
                welfare = mean.among(rest[free]) if mean else Egalitarian()
            elif members.all():
                return first
            else:  # finally, give the others whatever is going spare
                welfare, rest, members = Egalitarian(), ~members, np.ones_like(members)
            free = rest
            found = self._solve(welfare, free)

    def _solve(self, welfare: Welfare, members: np.ndarray) -> Solution:
        """Newton's method can jam on a value that new policies show to be tiny. If so, redo it."""
        for _ in range(4):
            found = self._attempt(welfare, members)
            close = found.bound - found.welfare <= 1e-3 * abs(found.welfare)
            if close or not welfare.needs_nonnegative:
                break
        return found

    def _attempt(self, welfare: Welfare, members: np.ndarray) -> Solution:
        columns = self.columns
        if welfare.needs_nonnegative:
            self._get_above_zero(members, even=isinstance(welfare, PowerMean) and welfare.p < -20)
        if not (isinstance(welfare, PowerMean) and welfare.needs_nonnegative):
            master = LinearMaster(columns, welfare, members, self.floors, self.mixture)
            found = generate(columns, master, self.aim)
        elif (able := members & ~self.stuck).any():
            among = welfare.among(able[members])
            newton = NewtonMaster(columns, among, able, self.floors, self.mixture)
            found = generate(columns, newton, self.aim)
            # Zeros scale a power mean by a constant, which is 0 when p is at most 0.
            factor = power_mean(able[members] * 1.0, welfare.p, welfare.shares(members.sum()))
            found.welfare, found.bound = factor * found.welfare, factor * found.bound
        else:
            found = Solution(self.mixture, 0, 0, members * 1.0)
        self.mixture = found.mixture
        return found

    def _get_above_zero(self, members: np.ndarray, even: bool) -> None:
        """Move to where every member has more than 0, except those that are stuck there.

        A very negative power is nearly the minimum, so it should start from an `even` split.
        """
        columns = self.columns
        while (able := members & ~self.stuck).any():
            if not even and (columns.worth(self.mixture) > 1e-4 * columns.sizes)[able].all():
                return
            enough, per = (np.inf, 1.0) if even else (1e-3, columns.sizes)
            found = self._raise_the_least(able, self.aim, enough, per=per)
            size = columns.sizes[able].min() if even else columns.sizes
            at_zero = columns.worth(self.mixture) <= 1e-11 * size
            if not (able & at_zero).any():
                return
            pull = found.weights * columns.sizes * (able & at_zero)
            self.stuck |= able & at_zero & (pull >= 1e-2 * pull.max())
