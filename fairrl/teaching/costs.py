"""What a scheme costs: the sum of its norms, or the money paid out."""

from dataclasses import dataclass

import numpy as np

from fairrl.dynamic import Chain, reached
from fairrl.inputs import read_number
from fairrl.teaching.lesson import Lesson


@dataclass(frozen=True)
class Objective:
    """Agent i costs `counts[i]` times `prices @ δ_i` if linear, or else times `‖prices * δ_i‖`."""

    prices: np.ndarray  # (m,)
    counts: np.ndarray  # (n,)
    discount: float | None = None  # the teacher's, if the cost is a payment

    @property
    def linear(self) -> bool:
        """Whether the cost is a payment."""
        return self.discount is not None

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
    return Objective(Chain(mdp, lesson.policy, gamma).occupancy() * paid, everyone, gamma)
