"""Fairness in reinforcement learning, with answers that are verified before they are returned."""

from fairrl import examples
from fairrl.dynamic import BestResponse, best_response, evaluate, occupancy, state_values
from fairrl.errors import Infeasible, SolverFailed
from fairrl.mdp import MDP

__all__ = [
    "MDP",
    "BestResponse",
    "Infeasible",
    "SolverFailed",
    "best_response",
    "evaluate",
    "examples",
    "occupancy",
    "state_values",
]
