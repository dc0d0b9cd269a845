"""Fairness in reinforcement learning, with answers that are verified before they are returned."""

from fairrl import examples, teaching
from fairrl.dynamic import BestResponse, best_response, evaluate, occupancy, state_values
from fairrl.errors import Infeasible, SolverFailed
from fairrl.mdp import MDP
from fairrl.teaching import Audit, Price, Scheme, audit, price_of_fairness, teach

__all__ = [
    "Audit",
    "BestResponse",
    "Infeasible",
    "MDP",
    "Price",
    "Scheme",
    "SolverFailed",
    "audit",
    "best_response",
    "evaluate",
    "examples",
    "occupancy",
    "price_of_fairness",
    "state_values",
    "teach",
    "teaching",
]
