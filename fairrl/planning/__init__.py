"""Planning for welfare (Cousins, Asadi, Lobo and Littman, 2024)."""

from fairrl.planning.comparisons import Front, efficiency_loss, pareto_front, regret
from fairrl.planning.literal import literal_program
from fairrl.planning.planner import Plan, plan

__all__ = [
    "Front",
    "Plan",
    "efficiency_loss",
    "literal_program",
    "pareto_front",
    "plan",
    "regret",
]
