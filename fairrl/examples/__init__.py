"""The sources' instances, the book's own, and seeded random models."""

from fairrl.examples.worlds import evening, from_edges, random_grid, random_mdp, random_target

__all__ = [
    "evening",
    "from_edges",
    "random_grid",
    "random_mdp",
    "random_target",
]
