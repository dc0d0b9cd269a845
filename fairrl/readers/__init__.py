"""Models from other places: tables, logs and Gymnasium."""

from fairrl.readers.environments import from_gymnasium
from fairrl.readers.tables import Estimate, estimate

__all__ = [
    "Estimate",
    "estimate",
    "from_gymnasium",
]
