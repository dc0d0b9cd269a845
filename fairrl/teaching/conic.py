"""The reduced program in cvxpy: the method that handles every case."""

import warnings
from collections.abc import Callable, Generator
from typing import Any

import clarabel
import cvxpy as cp
import numpy as np
from scipy import sparse

from fairrl.errors import SolverFailed
from fairrl.progress import progress
from fairrl.teaching.costs import Objective
from fairrl.teaching.reduction import Reduced

FAR = 1e6  # a need this many units below 0 is left out, since it would only spoil the scaling

# Linear programs go to the simplex method. It ends on a vertex, where a bonus that costs nothing
# is still no larger than it has to be.
SIMPLEX = {
    "solver": cp.HIGHS,
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
}
QUICK = {"solver": cp.CLARABEL}
# Errors grow with the horizon on their way to a value, so the defaults are not always enough.
INTERIOR = {
    "solver": cp.CLARABEL,
    "tol_feas": 1e-13,
    "tol_gap_abs": 1e-11,
    "tol_gap_rel": 1e-11,
    "reduced_tol_feas": 1e-7,
    "reduced_tol_gap_abs": 1e-7,
    "reduced_tol_gap_rel": 1e-7,
    "iterative_refinement_max_iter": 50,
    "iterative_refinement_stop_ratio": 1.1,
    "iterative_refinement_abstol": 1e-15,
    "iterative_refinement_reltol": 1e-15,
}


def comparisons(reduced: Reduced, paid: Callable[[int, np.ndarray], Any]) -> list:
    """The constraints on pay. `paid(j, occupancy)` is what adjustment j pays at that occupancy."""
    constraints = []
    for i, j in reduced.compared:
        gamma = reduced.own[i].discount
        lead = paid(i, reduced.lesson.occupancy[gamma]) - paid(j, reduced.lesson.occupancy[gamma])
        constraints += [lead == 0 if gamma == reduced.own[j].discount else lead >= 0]
    return constraints


def _constraints(reduced: Reduced, nonnegative: bool, unit: float, t: Any = 1) -> tuple[Any, list]:
    """(k, m) adjustments in multiples of `unit`, and their constraints for t times the needs."""
    lesson, mdp = reduced.lesson, reduced.lesson.mdp
    k, m, N = len(reduced.weights), mdp.n_pairs, len(lesson.on)
    B = {gamma: mdp.bellman_matrix(gamma) for gamma in lesson.chains}
    if nonnegative:  # a bonus off the target never helps
        on_target = sparse.eye_array(m, format="csr")[lesson.on]
        delta = [on_target.T @ cp.Variable(N, nonneg=True) for _ in range(k)]
    else:
        delta = [cp.Variable(m) for _ in range(k)]

    def covers(slack: Any, need: np.ndarray, rows: Any) -> Any:
        rows = rows & (need > -FAR * unit)
        return slack[rows] >= t * (need[rows] / unit)

    constraints, V = [], {}
    for j, gamma, need, _ in reduced.own:
        V[j] = cp.Variable(N)
        slack = B[gamma] @ V[j] - delta[j]
        constraints += [slack[lesson.on] == 0, covers(slack, need, lesson.off)]
    constraints += comparisons(reduced, lambda j, occupancy: occupancy @ delta[j])
    for j, gamma, need, i in reduced.envy:
        if gamma == reduced.own[j].discount:
            unreached = sparse.eye_array(N, format="csr")[reduced.unreached[gamma]]
            U = V[j] + unreached.T @ cp.Variable(unreached.shape[0])
        else:
            U = cp.Variable(N)
            constraints += [mdp.z @ U <= mdp.z @ V[i]]
        constraints += [covers(B[gamma] @ U - delta[j], need, True)]
    return cp.vstack(delta), [c for c in constraints if c.size]


def run(problem: cp.Problem, options: dict) -> None:
    """Solve with one of the sets of options above, or raise SolverFailed."""
    with warnings.catch_warnings(action="ignore"):  # the audit is the judge of accuracy
        try:
            if options["solver"] == cp.CLARABEL:
                _run_clarabel(problem, options)
            else:
                problem.solve(**options)
        except cp.SolverError as error:
            raise SolverFailed("The convex solver broke down.") from error
    if problem.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
        raise SolverFailed(f"The convex solver stopped without a scheme ({problem.status}).")


def _run_clarabel(problem: cp.Problem, options: dict) -> None:
    """What `problem.solve` does, but with a progress bar, and so that Ctrl-C stops it."""
    data, chain, inverse = problem.get_problem_data(cp.CLARABEL, solver_opts={})
    settings, dims, n = clarabel.DefaultSettings(), data["dims"], len(data["c"])
    for name, value in (options | {"verbose": False}).items():
        if name != "solver":
            setattr(settings, name, value)
    cones = [clarabel.ZeroConeT(dims.zero), clarabel.NonnegativeConeT(dims.nonneg)]
    cones += [clarabel.SecondOrderConeT(size) for size in dims.soc]
    matrices = sparse.csc_array((n, n)), data["c"], data["A"], data["b"]
    solver = clarabel.DefaultSolver(*matrices, cones, settings)

    def watch() -> Generator[bool, Any, None]:
        # Clarabel swallows a callback's exceptions. A generator is inside its `try` on waking.
        try:
            while True:
                yield False
                bar.update()
        except KeyboardInterrupt:
            yield True

    with progress("Teaching") as bar:
        next(watcher := watch())
        solver.set_termination_callback(watcher.send)
        solution = solver.solve()
    if solution.status == clarabel.SolverStatus.CallbackTerminated:
        raise KeyboardInterrupt
    problem.unpack_results(solution, chain, inverse)


def solve(
    reduced: Reduced, nonnegative: bool, unit: float, objective: Objective, options: dict
) -> np.ndarray:
    """(k, m) cheapest adjustments."""
    prices, linear = objective.prices, objective.linear
    delta, constraints = _constraints(reduced, nonnegative, unit)
    costs = delta @ prices if linear else cp.norm(delta @ sparse.diags_array(prices), axis=1)
    total = costs @ (reduced.weights / reduced.weights.max())
    run(cp.Problem(cp.Minimize(total), constraints), SIMPLEX if linear else options)
    return unit * delta.value


def nearest(reduced: Reduced, nonnegative: bool, unit: float, rough: np.ndarray) -> np.ndarray:
    """(k, m) feasible adjustments next to `rough`.

    An interior-point method meets its constraints to a few digits, which a long horizon can use
    up. A vertex meets them to the last digit.
    """
    delta, constraints = _constraints(reduced, nonnegative, unit)
    run(cp.Problem(cp.Minimize(cp.sum(cp.abs(delta - rough / unit))), constraints), SIMPLEX)
    return unit * delta.value


def least_bonus(reduced: Reduced, unit: float) -> float:
    """The least that a non-negative scheme's largest bonus can be; infinite if there is no scheme.

    This asks what share t of the needs can be met with bonuses of at most one unit. Unlike the
    program itself, that question always has an answer, so no status has to be trusted.
    """
    t = cp.Variable(nonneg=True)
    delta, constraints = _constraints(reduced, True, unit, t)
    run(cp.Problem(cp.Maximize(t), [*constraints, delta <= 1]), SIMPLEX)
    share = float(np.asarray(t.value))
    return unit / share if share > 1e-12 else np.inf
