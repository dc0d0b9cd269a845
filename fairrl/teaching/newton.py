"""Newton's method, for programs with fines allowed and one block for each adjustment.

Given the values V, the cheapest adjustment is B @ V - need on the target, and the negative part of
that elsewhere. So its squared norm is a piecewise quadratic in V, with no constraint left but the
few that compare pay.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import orth
from scipy.sparse import linalg

from fairrl.errors import SolverFailed
from fairrl.progress import progress
from fairrl.teaching.reduction import Reduced


def factor(gram: sparse.sparray) -> linalg.SuperLU:
    """Factor a symmetric positive definite matrix."""
    return linalg.splu(gram.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})


def applies(reduced: Reduced, nonnegative: bool) -> bool:
    """Whether the program has this form."""
    return not nonnegative and not reduced.envy and len(reduced.own) == len(reduced.weights)


def solve(reduced: Reduced, unit: float) -> np.ndarray:
    """(k, m) cheapest adjustments."""
    lesson, mdp = reduced.lesson, reduced.lesson.mdp
    B = {gamma: mdp.bellman_matrix(gamma) for gamma in lesson.chains}
    # Pay depends on δ only through these few directions.
    pay = np.zeros((mdp.n_pairs, 0))
    if reduced.compared:
        pay = orth(np.transpose(list(lesson.occupancy.values())), rcond=1e-10)
    slack = -np.array([block.need for block in reduced.own]) / unit
    ceiling = np.where(lesson.off, 0, np.inf)

    def cost(slack: np.ndarray) -> float:
        return reduced.weights @ np.linalg.norm(np.minimum(slack, ceiling), axis=1)

    solvers = [_Normal() for _ in reduced.own]
    with progress("Teaching") as bar:
        for _ in range(200):
            delta, active = np.minimum(slack, ceiling), slack < ceiling
            moves = [
                B[block.discount] @ solver.directions(B[block.discount][rows], d[rows], pay[rows])
                for block, solver, d, rows in zip(reduced.own, solvers, delta, active)
            ]
            step = _best_step(reduced, delta, active, moves)
            now = cost(slack)
            promised = now - reduced.weights @ np.linalg.norm(delta + step * active, axis=1)
            if promised <= 1e-10 * now:
                return unit * np.minimum(slack + step * (cost(slack + step) < now), ceiling)
            for length in 0.5 ** np.arange(30):
                if cost(slack + length * step) <= now - 0.1 * length * promised:
                    break
            slack += length * step
            bar.update()
    raise SolverFailed("Newton's method did not converge.")


class _Normal:
    """Solves one adjustment's normal equations: by iteration until that stalls, then by factors."""

    def __init__(self) -> None:
        self.iterate = True

    def directions(self, B: sparse.csr_array, delta: np.ndarray, pay: np.ndarray) -> np.ndarray:
        """(N, 1 + g) changes of V: Newton's step, and the cheapest way to move each kind of pay."""
        gradient, levers = B.T @ delta, np.linalg.qr(B.T @ pay)[0]
        # What the levers can cancel is left to them, so that errors vanish at the optimum.
        sides = np.column_stack([levers @ (levers.T @ gradient) - gradient, levers])
        H = (B.T @ B).T
        if self.iterate:
            scaling = sparse.diags_array(1 / H.diagonal())
            solved = []
            for side in sides.T:
                x, failed = linalg.cg(H, side, rtol=1e-3, maxiter=300, M=scaling)
                solved.append(x)
                if failed:
                    self.iterate = False
                    break
            else:
                return np.transpose(solved)
        return factor(H).solve(sides)


def _best_step(
    reduced: Reduced, delta: np.ndarray, active: np.ndarray, moves: list[np.ndarray]
) -> np.ndarray:
    """(k, m) the best combination of each adjustment's moves, if its active pairs stay the same."""
    bases = []
    for rows, move in zip(active, moves):  # make the moves orthonormal on the active pairs
        move = move / np.maximum(np.linalg.norm(move[rows], axis=0), 1e-300)
        _, sizes, turn = np.linalg.svd(move * rows[:, None], full_matrices=False)
        bases.append(move @ turn.T / np.where(sizes > 1e-8, sizes, np.inf))
    inside = np.array([d @ basis for d, basis in zip(delta, bases)])
    if not reduced.compared:
        return np.array([-basis @ a for basis, a in zip(bases, inside)])

    import cvxpy as cp  # slow to import

    from fairrl.teaching import conic

    outside = np.sqrt(np.maximum((delta**2).sum(axis=1) - (inside**2).sum(axis=1), 0))
    size = np.linalg.norm(delta, axis=1).max()
    a = cp.Variable(inside.shape)
    norms = cp.norm(cp.hstack([inside / size + a, outside[:, None] / size]), axis=1)

    def paid(j: int, occupancy: np.ndarray) -> cp.Expression:
        return occupancy @ delta[j] / size + occupancy @ bases[j] @ a[j]

    problem = cp.Problem(cp.Minimize(reduced.weights @ norms), conic.comparisons(reduced, paid))
    conic.run(problem, conic.QUICK | {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10})
    return size * np.array([basis @ row for basis, row in zip(bases, np.asarray(a.value))])
