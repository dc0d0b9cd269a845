"""The price of fairness of one instance."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fairrl.errors import Infeasible
from fairrl.mdp import MDP
from fairrl.results import Result, frame
from fairrl.teaching.cheapest import cheapest
from fairrl.teaching.costs import Objective, read_cost
from fairrl.teaching.lesson import Lesson, read_fairness, read_margin

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Price(Result):
    """How many times dearer fairness makes teaching.

    Attributes:
        fair: The least cost of a fair scheme; infinite if there is none.
        baseline: The least cost of any scheme.
        ratio: `fair / baseline`, with 0/0 as 1.

    >>> mdp, target = fr.examples.figure_2()
    >>> price_of_fairness(mdp, target, margin=0, fairness="ef", nonnegative=True).fair
    inf
    """

    fair: float
    baseline: float
    ratio: float

    def title(self) -> str:
        return "Price of fairness"

    def to_frame(self) -> pd.DataFrame:
        """The two costs and their ratio, in one row."""
        return frame([vars(self)], ["cost"])


def price_of_fairness(
    mdp: MDP,
    target: Any,
    *,
    margin: float,
    fairness: str | None,
    nonnegative: bool = False,
    cost: str = "norm",
    teacher_discount: float | None = None,
) -> Price:
    """Compare the cheapest fair scheme with the cheapest of all. The arguments are `teach`'s.

    Under `nonnegative`, both schemes are limited to bonuses.

    >>> mdp, target = fr.examples.figure_1()
    >>> round(price_of_fairness(mdp, target, margin=0, fairness="sef").ratio, 6)
    2.0
    """
    lesson = Lesson(mdp, target)
    objective = read_cost(lesson, cost, nonnegative, teacher_discount)
    return price(lesson, read_margin(margin), read_fairness(fairness), nonnegative, objective)


def price(
    lesson: Lesson, margin: float, fairness: str | None, nonnegative: bool, objective: Objective
) -> Price:
    """`price_of_fairness`, on arguments that have been checked."""
    unfair = cheapest(lesson, margin, None, nonnegative, objective)
    try:
        fair = cheapest(lesson, margin, fairness, nonnegative, objective).cost
    except Infeasible:
        fair = np.inf
    # A bonus that is never paid out costs nothing, up to rounding.
    zero = 1e-11 * np.abs(unfair.adjustments).max()
    if unfair.cost <= zero:
        return Price(fair, unfair.cost, 1.0 if fair <= zero * lesson.mdp.n_agents else np.inf)
    return Price(fair, unfair.cost, fair / unfair.cost)
