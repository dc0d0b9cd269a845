"""The cheapest fair scheme: reduce, solve, mend the rounding, audit."""

from collections import defaultdict
from typing import Any

import numpy as np

from fairrl.dynamic import optimise
from fairrl.errors import SolverFailed
from fairrl.mdp import MDP
from fairrl.teaching.auditing import Scheme, verified
from fairrl.teaching.costs import Objective, read_cost
from fairrl.teaching.lesson import Lesson, read_fairness, read_margin
from fairrl.teaching.methods import candidates
from fairrl.teaching.reduction import Reduced, reduce

MOST_ENTRIES = 25_000_000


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


def cheapest(
    lesson: Lesson, margin: float, fairness: str | None, nonnegative: bool, objective: Objective
) -> Scheme:
    """`teach`, on arguments that have been checked."""
    mdp = lesson.mdp
    if (entries := mdp.R.size) > MOST_ENTRIES:
        raise ValueError(
            f"The scheme would have {entries:,} entries, past the limit of {MOST_ENTRIES:,}. "
            "`fairrl.teaching.penalty_scheme` is fair at any size."
        )
    unit = lesson.deficits(margin).max()  # working in this unit makes the answer free of units
    if unit <= lesson.noise(mdp.R):
        return verified(lesson, np.zeros_like(mdp.R), margin, fairness)
    reduced = reduce(lesson, margin, fairness, objective.counts)

    failure = "The convex solver broke down."
    for rough, least in candidates(reduced, nonnegative, objective, unit):
        delta = mend(reduced, rough, nonnegative)[reduced.kind]
        cost = objective(delta)
        least, gap = (objective(rough[reduced.kind]), 2e-6) if least is None else (least, 1e-5)
        try:
            if abs(cost - least) > gap * cost + 1e-12 * unit:
                raise SolverFailed("The solver's scheme was too far from feasible.")
            return verified(lesson, delta, margin, fairness, cost)
        except SolverFailed as error:
            failure = str(error)
    raise SolverFailed(f"{failure} Discounts very close to 1 are the usual cause.")


def mend(reduced: Reduced, rough: np.ndarray, nonnegative: bool) -> np.ndarray:
    """Clear a solver's dust from (k, m) adjustments, and meet the margin exactly."""
    lesson, mdp = reduced.lesson, reduced.lesson.mdp
    delta = np.where(np.abs(rough) > 1e-12 * np.abs(rough).max(), rough, 0)
    delta = np.maximum(delta, 0) if nonnegative else delta
    if not reduced.envy:  # the fines then follow from what is paid on the target
        delta *= lesson.policy
    # Agents who must be paid alike get the same extra bonus.
    groups = defaultdict(list)
    for block in reduced.own:
        alone = None if nonnegative and reduced.compared else block.payee
        groups[block.discount, alone].append(block)
    for (gamma, _), blocks in groups.items():
        payees = [block.payee for block in blocks]
        short = np.max([b.need + lesson.gains(delta[b.payee], gamma) for b in blocks], axis=0)
        if not nonnegative:
            delta[payees] -= np.maximum(short, 0)
        elif short.max() > 0:  # pay what could be gained by deviating, as in chapter 8
            rent = optimise(mdp, short, gamma, lesson.on)[1]
            delta[payees] += lesson.policy * np.maximum(mdp.bellman_matrix(gamma) @ rent, 0)
    return delta
