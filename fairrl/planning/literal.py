"""The occupancy program of Cousins et al. (2024), typed into cvxpy as it stands.

The book shows this program, the tests use it as an oracle, and the benchmarks race against it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fairrl.mdp import MDP
from fairrl.planning.planner import prepare
from fairrl.welfare import Gini, PowerMean, Welfare

if TYPE_CHECKING:
    import cvxpy as cp


def literal_program(mdp: MDP, welfare: Welfare) -> cp.Problem:
    """The program, unsolved. Its variable "occupancy" is (m,), over the available pairs.

    >>> round(float(literal_program(fr.examples.evening(), fr.welfare.Nash()).solve()), 3)
    20.0
    """
    import cvxpy as cp  # slow to import

    B = prepare(mdp, None).bellman_matrix(mdp.discount[0])
    d = cp.Variable(mdp.n_pairs, name="occupancy", nonneg=True)
    return cp.Problem(cp.Maximize(_expression(welfare, mdp.R @ d)), [B.T @ d == mdp.z])


def _expression(welfare: Welfare, values: Any) -> Any:
    import cvxpy as cp

    if isinstance(welfare, Gini):
        return -cp.dotsort(-values, np.array(welfare.weights))
    if not isinstance(welfare, PowerMean):
        raise ValueError("The literal program takes a power mean or a Gini welfare.")
    p: Any = welfare.p
    shares = welfare.shares(values.size)
    if p == -np.inf:
        return cp.min(values)
    if p == 0:
        return cp.geo_mean(values, shares)
    return shares @ values if p == 1 else cp.pnorm(cp.multiply(shares ** (1 / p), values), p)
