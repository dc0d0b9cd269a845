"""The cheapest fair scheme: reduce, solve, mend the rounding, audit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairrl.dynamic import Chain, optimise, reached
from fairrl.errors import Infeasible, SolverFailed
from fairrl.inputs import read_number
from fairrl.mdp import MDP
from fairrl.teaching.auditing import Scheme, verified
from fairrl.teaching.lesson import Lesson, read_fairness, read_margin
from fairrl.teaching.reduction import Reduced, reduce


def teach(
    mdp: MDP,
    target: Any,
    *,
    margin: float,
    fairness: str | None = "ef",
    nonnegative: bool = False,
    cost: str = "norm",
    teacher_discount: float | None = None,
) -> Scheme:
    """The cheapest adjustments that make every agent follow a target (Gan et al., 2022).

    Args:
        mdp: The model.
        target: A deterministic policy: action indices (S,), probabilities (S, A), or a mapping.
        margin: By how much the target action must beat every other, in every state.
        fairness: None, "wef" (weakly envy-free), "ef" (envy-free) or "sef" (the same for all).
        nonnegative: Allow bonuses only.
        cost: "norm" for the sum of the adjustments' Euclidean norms, or "payment" for the expected
            discounted bonuses paid out, which needs `nonnegative=True`.
        teacher_discount: How payments are discounted. By default, as all the agents discount.

    Raises:
        Infeasible: No such scheme exists.
        SolverFailed: No scheme passed the audit.

    >>> round(teach(fr.examples.evening(), {"home": "picnic"}, margin=0.1).cost, 2)
    2.9
    """
    lesson = Lesson(mdp, target)
    objective = read_cost(lesson, cost, nonnegative, teacher_discount)
    return cheapest(lesson, read_margin(margin), read_fairness(fairness), nonnegative, objective)


@dataclass(frozen=True)
class Objective:
    """Agent i costs `counts[i]` times `prices @ δ_i` if linear, or else times `‖prices * δ_i‖`."""

    prices: np.ndarray  # (m,)
    counts: np.ndarray  # (n,)
    linear: bool = False

    def __call__(self, delta: np.ndarray) -> float:
        each = delta @ self.prices if self.linear else np.linalg.norm(delta * self.prices, axis=1)
        return float(self.counts @ each)


def read_cost(lesson: Lesson, cost: str, nonnegative: bool, discount: float | None) -> Objective:
    """The objective that `teach` is asked for."""
    mdp, everyone = lesson.mdp, np.ones(lesson.mdp.n_agents)
    if nonnegative not in (True, False):
        raise ValueError(f"`nonnegative` must be True or False, not {nonnegative!r}.")
    if cost == "norm":
        if discount is not None:
            raise ValueError("`teacher_discount` applies only to cost='payment'.")
        return Objective(np.ones(mdp.n_pairs), everyone)
    if cost != "payment":
        raise ValueError(f"`cost` must be 'norm' or 'payment', not {cost!r}.")
    if not nonnegative:
        raise ValueError(
            "cost='payment' needs nonnegative=True. If fines count as income the cost is unbounded "
            "below: fine the target, and fine the rest more. If they do not count it is always 0: "
            "fine every deviation, and nobody deviates."
        )
    if discount is None and len(lesson.chains) > 1:
        raise ValueError(
            "The agents' discounts differ, so give `teacher_discount` to value all payments alike."
        )
    gamma = (
        mdp.discount[0] if discount is None else read_number(discount, "`teacher_discount`", 0, 1)
    )
    mdp.replace(discount=gamma)  # refuses 1 unless every policy terminates
    paid = reached(mdp, lesson.policy, gamma)[mdp.owner]
    return Objective(Chain(mdp, lesson.policy, gamma).occupancy() * paid, everyone, linear=True)


def cheapest(
    lesson: Lesson, margin: float, fairness: str | None, nonnegative: bool, objective: Objective
) -> Scheme:
    """`teach`, on arguments that have been checked."""
    from fairrl.teaching import conic  # cvxpy is slow to import

    mdp = lesson.mdp
    unit = lesson.deficits(margin).max()  # working in this unit makes the answer free of units
    if unit <= lesson.noise(mdp.R):
        return verified(lesson, np.zeros_like(mdp.R), margin, fairness)
    reduced = reduce(lesson, margin, fairness, objective.counts)

    if nonnegative and fairness and len(lesson.chains) > 1 and mdp.terminal.any():
        # Only here can there be no scheme (chapter 5).
        if (bonus := conic.least_bonus(reduced, unit)) == np.inf:
            raise Infeasible(
                f"No {fairness.upper()} scheme teaches this target with bonuses alone. The agents "
                f"discount differently ({', '.join(f'{g:g}' for g in lesson.chains)}) and the "
                "process can end, so a bonus that holds one agent to the target lures another off "
                "it. A scheme exists if penalties are allowed (nonnegative=False), or if the "
                "discounts are equal."
            )
        unit = bonus
    # The solver is most accurate when the answer is about one unit. Only a solve tells its size.
    for factor in (1, 1, 30, 1 / 30, 1e3, 1e-3, 1e6):
        try:
            rough = conic.solve(
                reduced, nonnegative, unit * factor, objective.prices, objective.linear
            )
            unit = np.abs(rough).max() if factor == 1 and rough.any() else unit
            delta = mend(reduced, rough, nonnegative)[reduced.kind]
            cost, least = objective(delta), objective(rough[reduced.kind])
            if cost - least > 1e-6 * cost + 1e-12 * unit:
                raise SolverFailed("The solver's scheme was too far from feasible.")
            return verified(lesson, delta, margin, fairness, cost)
        except SolverFailed as error:
            failure = error
    raise SolverFailed(f"{failure} Discounts very close to 1 are the usual cause.")


def mend(reduced: Reduced, rough: np.ndarray, nonnegative: bool) -> np.ndarray:
    """Clear a solver's dust from (k, m) adjustments, and meet the margin exactly."""
    lesson, mdp = reduced.lesson, reduced.lesson.mdp
    delta = np.where(np.abs(rough) > 1e-12 * np.abs(rough).max(), rough, 0)
    delta = np.maximum(delta, 0) if nonnegative else delta
    if not reduced.envy:  # the fines then follow from what is paid on the target
        delta *= lesson.policy
    for j, gamma, need, _ in reduced.own:
        short = need + lesson.gains(delta[j], gamma)
        if not nonnegative:
            delta[j] -= np.maximum(short, 0)
        elif short.max() > 0:
            # Pay what the agent could gain by deviating, and the same to those paid alike.
            rent = optimise(mdp, short, gamma, lesson.on)[1]
            alike = [b.payee for b in reduced.own if b.discount == gamma] if reduced.compared else j
            delta[alike] += lesson.policy * np.maximum(mdp.bellman_matrix(gamma) @ rent, 0)
    return delta
