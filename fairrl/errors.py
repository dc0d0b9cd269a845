"""The two ways in which a valid problem can have no answer. Bad input raises ValueError."""


class Infeasible(Exception):
    """No solution exists. The message says why, and what would help."""


class SolverFailed(RuntimeError):
    """A solution may exist, but none could be verified."""
