"""The policy with the greatest welfare, with a bound that proves it."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fairrl.dynamic import ROUNDING, Chain
from fairrl.errors import SolverFailed
from fairrl.inputs import read_by_name, read_numbers
from fairrl.mdp import MDP
from fairrl.planning.columns import Columns
from fairrl.results import Result, frame
from fairrl.welfare import Gini, PowerMean, Shifted, Welfare

if TYPE_CHECKING:
    import pandas as pd

TOLERANCE = 1e-6
MOST_AGENTS, MOST_ENTRIES = 200, 200_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Result):
    """A stationary policy that has been evaluated exactly and shown to be optimal.

    Attributes:
        policy: (S, A) probabilities. Every non-terminal state has a valid row, visited or not.
        values: (n,) each agent's value of the policy, from the start.
        welfare: The welfare of those values.
        upper_bound: No policy that meets the floors has a greater welfare.
        weights: (n,) the certificate: the policy is optimal for the single reward that adds up the
            agents' rewards with these weights. They include the floors' multipliers.

    >>> fr.plan(fr.examples.lathe(), fr.welfare.Egalitarian()).weights.round(2)
    array([0.63, 0.37])
    """

    mdp: MDP
    policy: np.ndarray
    values: np.ndarray
    welfare: float
    upper_bound: float
    weights: np.ndarray

    def title(self) -> str:
        return f"Plan with welfare {self.welfare:.6g} (no policy exceeds {self.upper_bound:.6g})"

    def to_frame(self) -> pd.DataFrame:
        """The policy: a row for each non-terminal state, and a column for each action."""
        return frame(self.policy, self.mdp.states, self.mdp.actions)[~self.mdp.terminal]

    def _shown(self) -> pd.DataFrame:
        return frame({"value": self.values, "weight": self.weights.round(12)}, self.mdp.agents)


def plan(
    mdp: MDP,
    welfare: Welfare,
    *,
    start: Any = None,
    floors: Any = None,
    beneficiaries: Iterable[Any] | None = None,
    baseline: Any = None,
) -> Plan:
    """The policy that maximises the welfare of the agents' values (Cousins et al., 2024).

    Among optimal policies it picks one that no policy improves for some agent at no cost to
    another. Egalitarian ties are broken by leximin.

    Args:
        mdp: A model whose agents share one discount.
        welfare: A concave function from `fairrl.welfare`.
        start: Replaces the model's start.
        floors: Least values: (n,) with -inf for none, or a mapping by agent.
        beneficiaries: The agents that the welfare counts, in the order of its weights. The others
            can still carry a floor, which is how a budget is written.
        baseline: The welfare counts each value less this: a number, (n,), or a mapping by agent.

    Raises:
        Infeasible: No policy meets the floors, or keeps the values where the welfare is defined.
        SolverFailed: The bound could not be brought within 1e-6 of the values' scale.

    >>> plan(fr.examples.evening(), fr.welfare.Egalitarian()).values
    array([20., 20.])
    """
    mdp = prepare(mdp, start)
    order = read_beneficiaries(mdp, beneficiaries)
    entries = mdp.moves.nnz + mdp.R.size
    if len(order) > MOST_AGENTS or entries > MOST_ENTRIES:
        raise ValueError(
            f"This problem counts {len(order):,} agents and has {entries:,} moves "
            f"and rewards. The limits are {MOST_AGENTS} and {MOST_ENTRIES:,}. Merge similar agents "
            "into groups, or give `best_response` a weighted sum of their rewards."
        )
    members = np.isin(np.arange(mdp.n_agents), order)
    least = read_by_agent(mdp, floors, "floor", default=-np.inf)
    origin = read_by_agent(mdp, baseline, "baseline", default=0.0)
    inner, shift = _read_welfare(welfare, order)
    problem = welfare, inner, members, least, shift
    if not isinstance(mdp.quick_P, np.ndarray):
        with suppress(SolverFailed):  # haste is safe, because the answer is checked exactly
            return _solve(Columns(mdp, origin - shift, hasty=True), *problem)
    return _solve(Columns(mdp, origin - shift, hasty=False), *problem)


def _solve(
    columns: Columns,
    welfare: Welfare,
    inner: Welfare,
    members: np.ndarray,
    least: np.ndarray,
    shift: float,
) -> Plan:
    from fairrl.planning.stages import Search  # its solvers are slow to import

    mdp, search = columns.mdp, Search(columns)
    search.meet(least - columns.baseline, "No policy meets the floors.", "Lower a floor.")
    if inner.needs_nonnegative:
        search.meet(
            np.where(members, 0, -np.inf),
            f"{welfare!r} needs every value to be non-negative, and no policy achieves that.",
            "Measure the values from a lower `baseline`, or use a utilitarian, egalitarian or Gini "
            "welfare.",
        )
    found = search.maximise(inner, members)

    # Trust nothing above: evaluate the policy itself, and compare it with the bound.
    policy = columns.policy(search.mixture)
    visits = Chain(mdp, policy, mdp.discount[0]).start_visits(columns.visits(search.mixture))
    occupancy = visits[mdp.owner] * policy
    values = mdp.R @ occupancy
    scale = np.maximum(columns.sizes, np.abs(mdp.R) @ occupancy)
    if not (values >= least - TOLERANCE * scale).all():
        raise SolverFailed("The policy that was found falls below a floor.")
    counted = values - columns.baseline
    if inner.needs_nonnegative:
        if (counted < -TOLERANCE * scale)[members].any():
            raise SolverFailed("The policy that was found leaves a value negative.")
        counted = np.where(search.stuck, 0, np.maximum(counted, 0))  # what remains is rounding
        values = np.where(members & (counted == 0), columns.baseline, values)
    score = inner(counted[members])
    rounding = 10 * ROUNDING * np.abs(mdp.R[members]).max() * occupancy.sum()
    allowed = TOLERANCE * max(scale[members].max(), abs(score)) + rounding
    if columns.hasty:  # a second try can do better for an agent whose values are small
        allowed = TOLERANCE * abs(score)
    if not abs(found.bound - score) <= allowed:
        raise SolverFailed(
            f"The best policy found has welfare {score - shift:.9g}, but the bound could only be "
            f"brought to {found.bound - shift:.9g}."
        )
    bound = float(max(found.bound, score)) + ROUNDING * abs(score)
    return Plan(mdp, mdp.to_grid(policy), values, score - shift, bound - shift, found.weights)


def prepare(mdp: MDP, start: Any) -> MDP:
    """The model to plan in."""
    if np.ptp(mdp.discount):
        raise ValueError(
            f"Planning needs one discount for all agents, not {mdp.discount.tolist()}. "
            "Choose one with mdp.replace(discount=...)."
        )
    return mdp if start is None else mdp.replace(start=start)


def read_beneficiaries(mdp: MDP, given: Any) -> list[int]:
    """The positions of some distinct agents, in the order given."""
    if given is None:
        return list(range(mdp.n_agents))
    names = [given] if given in mdp.agents or np.isscalar(given) else list(given)
    if any(isinstance(name, bool | np.bool_) for name in names):
        raise ValueError("List the agents by name or position, not as a mask of booleans.")
    order = [mdp.agents.position(name, "agent") for name in names]
    if not order or len(set(order)) < len(order):
        raise ValueError(f"List at least one agent, and each only once, not {given!r}.")
    return order


def read_by_agent(mdp: MDP, given: Any, what: str, default: float) -> np.ndarray:
    """(n,) numbers, each finite or the default."""
    if hasattr(given, "items"):
        given = read_by_name(given, mdp.agents, "agent", default)
    numbers = read_numbers(default if given is None else given, f"Each {what}")
    if numbers.shape not in ((), (mdp.n_agents,)):
        raise ValueError(f"Give a {what} for each of the {mdp.n_agents} agents, or a mapping.")
    numbers = np.full(mdp.n_agents, numbers)
    for i in np.flatnonzero(~np.isfinite(numbers) & (numbers != default))[:1]:
        raise ValueError(f"The {what} of agent {mdp.agents[i]!r} is {numbers[i]}.")
    return numbers


class _Reordered(Welfare):
    """A user's welfare, taking the values in the model's order."""

    def __init__(self, welfare: Welfare, ranks: np.ndarray) -> None:
        self.welfare, self.ranks, self.needs_nonnegative = welfare, ranks, welfare.needs_nonnegative

    def score(self, values: np.ndarray) -> float:
        return self.welfare.score(values[self.ranks])

    def gradient(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(self.welfare.gradient(values[self.ranks]))[self.ranks.argsort()]


def check_concave(welfare: Welfare) -> None:
    """Refuse a welfare that cannot be planned for."""
    if not isinstance(welfare, Welfare):
        raise ValueError(f"Give a welfare such as fr.welfare.Nash(), not {welfare!r}.")
    if not welfare.concave:
        raise ValueError(
            f"{welfare!r} is not concave: it can prefer a lottery's extremes to their average, so "
            "the best policy is no longer a convex problem and no weights can certify it. Use a "
            "power of at most 1, or Gini weights that never increase. A welfare of your own must "
            "set `concave = True`."
        )


def _read_welfare(welfare: Welfare, order: list[int]) -> tuple[Welfare, float]:
    """The welfare of the beneficiaries in the model's order, and the shift that it was under."""
    check_concave(welfare)
    inner, shift = (
        (welfare.welfare, welfare.shift) if isinstance(welfare, Shifted) else (welfare, 0)
    )
    if isinstance(inner, PowerMean):
        return PowerMean(inner.p, inner.shares(len(order))[np.argsort(order)]), shift
    if isinstance(inner, Gini):
        inner(np.zeros(len(order)))  # checks the number of weights
        return inner, 0
    return (inner if order == sorted(order) else _Reordered(inner, np.argsort(order).argsort())), 0
