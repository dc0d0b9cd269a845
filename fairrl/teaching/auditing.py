"""Judge any scheme by dynamic programming alone, with no convex solver."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fairrl import validation
from fairrl.dynamic import optimise, reached
from fairrl.errors import SolverFailed
from fairrl.inputs import read_numbers
from fairrl.mdp import MDP
from fairrl.policies import choosing
from fairrl.results import Result, frame, read_only
from fairrl.teaching.lesson import Lesson, read_fairness

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Result):
    """Does a scheme teach the target, and who envies whom?

    In both envy matrices, entry [i, j] is what agent i would gain from having agent j's adjustment.
    A positive entry is envy. Each figure is computed when it is first asked for.

    >>> report = fr.audit(*fr.examples.figure_1(), np.zeros((2, 3, 2)))
    >>> report.deviation("agent 1", "agent 2")
    {'fork': 'right'}
    """

    _lesson: Lesson
    _delta: np.ndarray  # (n, m)

    @property
    def mdp(self) -> MDP:
        """The model that was audited."""
        return self._lesson.mdp

    @cached_property
    def margins(self) -> np.ndarray:
        """(n,) the least lead of a target action over another action; infinite if there is none."""
        gains = self._lesson.agent_gains(self.mdp.R + self._delta)
        return read_only(0.0 - gains[:, self._lesson.off].max(axis=1, initial=-np.inf))

    @cached_property
    def weak_envy(self) -> np.ndarray:
        """(n, n) the gain from a swap, for an agent that keeps to the target."""
        worth = np.array([self._delta @ self._lesson.occupancy[g] for g in self.mdp.discount])
        return read_only(worth - worth.diagonal()[:, None])

    @cached_property
    def envy(self) -> np.ndarray:
        """(n, n) the gain from a swap, for an agent that then does as it likes."""
        return read_only(self.weak_envy + self._best_responses[0])

    @cached_property
    def deviations(self) -> np.ndarray:
        """(n, n, S) action indices of the policy with which agent i gains `envy[i, j]`."""
        mdp = self.mdp
        actions = np.zeros((mdp.n_agents, mdp.n_agents, mdp.n_states), dtype=int)
        for (i, j), pairs in self._best_responses[1].items():
            actions[i, j, ~mdp.terminal] = mdp.pair_action[pairs]
        return read_only(actions)

    def deviation(self, agent: Any, other: Any) -> dict[Hashable, Hashable]:
        """Where `agent`, given the adjustment of `other`, leaves the target: {state: action}."""
        mdp = self.mdp
        i, j = (mdp.agents.position(name, "agent") for name in (agent, other))
        pairs = self._best_responses[1][i, j]
        visited = reached(mdp, choosing(mdp, pairs), mdp.discount[i])
        departures = pairs[visited & (pairs != self._lesson.on)]
        return {mdp.states[mdp.pair_state[k]]: mdp.actions[mdp.pair_action[k]] for k in departures}

    @cached_property
    def tolerance(self) -> float:
        """The least difference that counts, which is 1e-6 of the scale, plus rounding error.

        The scale is the size of the rewards (or of the margin, if that is more), unless the
        adjustments are smaller still.
        """
        R, delta, margin = self.mdp.R, self._delta, self.margins.min()
        scale = min(np.abs(delta).max(), max(np.abs(R).max(), margin))
        return float(1e-6 * scale + self._lesson.noise(np.abs(R) + np.abs(delta)))

    def satisfies(self, fairness: str | None) -> bool:
        """Whether the scheme is "wef", "ef" or "sef", to within `tolerance`."""
        match read_fairness(fairness):
            case "wef":
                return bool(self.weak_envy.max() <= self.tolerance)
            case "ef":
                return bool(self.envy.max() <= self.tolerance)
            case "sef":
                return bool(np.ptp(self._delta, axis=0).max() <= self.tolerance)
        return True

    @cached_property
    def _best_responses(self) -> tuple[np.ndarray, dict[tuple[int, int], np.ndarray]]:
        """For each swap, what deviating adds, and the (N,) pairs that it takes."""
        lesson, mdp = self._lesson, self.mdp
        extra, policies = np.zeros((mdp.n_agents, mdp.n_agents)), {}
        for j, delta in enumerate(self._delta):
            change = {gamma: lesson.gains(delta, gamma) for gamma in lesson.chains}
            for i, gamma in enumerate(mdp.discount):
                # With gains as rewards, a policy's value is its lead over the target.
                gains, policies[i, j] = lesson.temptation[i] + change[gamma], lesson.on
                if gains.max() > self._rounding:
                    policies[i, j], lead = optimise(mdp, gains, gamma, lesson.on)
                    extra[i, j] = mdp.z @ lead
        return extra, policies

    @cached_property
    def _rounding(self) -> float:
        return self._lesson.noise(np.abs(self.mdp.R) + np.abs(self._delta)) / 100

    def title(self) -> str:
        held = [notion.upper() for notion in ("wef", "ef", "sef") if self.satisfies(notion)]
        taught = "teaches" if self.margins.min() >= -self.tolerance else "does not teach"
        return f"Audit: {taught} the target; fairness: {', '.join(held) or 'none'}"

    def to_frame(self) -> pd.DataFrame:
        """Each agent's margin, its greatest envy of each kind, and whom it envies most."""
        agents = self.mdp.agents
        others = np.where(np.eye(len(agents)), -np.inf, self.envy)
        envied = [agents[row.argmax()] if row.max() > self.tolerance else "-" for row in others]
        figures = {
            "margin": self.margins,
            "weak envy": self.weak_envy.max(axis=1),
            "envy": self.envy.max(axis=1),
        }
        clean = {name: np.where(np.abs(x) > self.tolerance, x, 0) for name, x in figures.items()}
        return frame(clean | {"envies": envied}, agents)


def audit(mdp: MDP, target: Any, adjustments: Any) -> Audit:
    """Audit adjustments, from any source, against a deterministic target.

    `adjustments` is (n, S, A), or a DataFrame like `Scheme.to_frame()`: indexed by state and
    action, with a column for each agent. A pair that it leaves out is not adjusted.

    >>> bonus_for_ann = [[[0, 0, 1.5]], [[0, 0, 0]]]
    >>> audit(fr.examples.evening(), {"home": "picnic"}, bonus_for_ann).margins
    array([ 0.5, -2. ])
    """
    if hasattr(adjustments, "iterrows"):
        adjustments = _from_frame(mdp, adjustments)
    delta = validation.by_agent(adjustments, mdp.available, "adjustments")
    if len(delta) != mdp.n_agents:
        raise ValueError(
            f"Give an adjustment for each of the {mdp.n_agents} agents, not {len(delta)}."
        )
    validation.check_finite(delta, mdp.agents, mdp.describe, "adjustment")
    return Audit(Lesson(mdp, target), delta)


def _from_frame(mdp: MDP, table: pd.DataFrame) -> np.ndarray:
    """(n, S, A) adjustments, matched to the model by name."""
    if table.index.nlevels != 2:
        raise ValueError(
            "A table of adjustments needs the state and the action as its index, and a column for "
            "each agent. Use set_index(['state', 'action']), or read it with index_col=[0, 1]."
        )
    agents = [mdp.agents.position(name, "agent") for name in table.columns]
    for i in (i for i in range(mdp.n_agents) if agents.count(i) != 1):
        raise ValueError(f"The adjustments need exactly one column for agent {mdp.agents[i]!r}.")
    states = [mdp.states.position(state, "state") for state, _ in table.index]
    actions = [mdp.actions.position(action, "action") for _, action in table.index]
    for (s, a), count in Counter(zip(states, actions)).most_common(1):
        if count > 1:
            pair = f"action {mdp.actions[a]!r} in state {mdp.states[s]!r}"
            raise ValueError(f"The adjustments give {pair} twice.")
    grid = np.zeros((mdp.n_agents, *mdp.available.shape))
    grid[:, states, actions] = read_numbers(table, "The adjustments").T[np.argsort(agents)]
    return grid


@dataclass(frozen=True, eq=False, repr=False)
class Scheme(Result):
    """Adjustments that have passed their audit.

    Attributes:
        adjustments: (n, S, A) what is added to each agent's rewards.
        cost: The sum of the adjustments' norms, or the total payment if that was asked for.
        audit: The margins and the envy.

    >>> fr.teach(*fr.examples.figure_1(), margin=0, fairness="sef").adjustments[0, 0].round(3)
    array([ 0.5, -0.5])
    """

    adjustments: np.ndarray
    cost: float
    audit: Audit

    def title(self) -> str:
        return f"Scheme of cost {self.cost:.6g}, with adjustments"

    def to_frame(self) -> pd.DataFrame:
        """The adjustments: a row for each available pair, and a column for each agent."""
        return self.audit.mdp.pair_frame(self.audit.mdp.to_pairs(self.adjustments))

    def _shown(self) -> pd.DataFrame:
        table = self.to_frame()  # what a solver leaves in place of 0 would clutter the table
        return table.where(table.abs() > 1e-6 * np.abs(self.adjustments).max(), 0)


def verified(
    lesson: Lesson,
    delta: np.ndarray,
    margin: float,
    fairness: str | None,
    cost: float | None = None,
) -> Scheme:
    """Make a scheme of (n, m) adjustments if they pass the audit. The default cost is the norms."""
    report = Audit(lesson, delta)
    if not np.isfinite(delta).all():
        raise SolverFailed("The adjustments are too large for floating point.")
    if report.margins.min() < margin - report.tolerance:
        raise SolverFailed(f"The scheme found has margin {report.margins.min():g}, not {margin:g}.")
    if not report.satisfies(fairness):
        raise SolverFailed(
            f"The scheme found is not {str(fairness).upper()} to within {report.tolerance:g}."
        )
    cost = np.linalg.norm(delta, axis=1).sum() if cost is None else cost
    return Scheme(lesson.mdp.to_grid(delta + 0.0), float(cost), report)
