"""Choose how to solve a reduced program. Users never have to."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from fairrl.dynamic import optimise
from fairrl.errors import Infeasible, SolverFailed
from fairrl.mdp import MDP
from fairrl.teaching import interior, newton, splitting
from fairrl.teaching.costs import Objective
from fairrl.teaching.reduction import Reduced
from fairrl.teaching.stack import Stack

SMALL = 40  # up to this many states, the general method is as quick as any
MOST_ROWS = 10_000_000
MOST_FILL = 30_000_000
MOST_BAND = 200_000_000  # numbers that the interior-point method may hold


def candidates(
    reduced: Reduced, nonnegative: bool, objective: Objective, unit: float
) -> Iterator[tuple[np.ndarray, float | None]]:
    """Nearly feasible (k, m) adjustments, from the quickest method first, until one is accepted.

    Each comes with the least cost that it must match, or None if the method ran to its optimum.
    """
    lesson = reduced.lesson
    large = len(lesson.on) > SMALL and bool((objective.prices == 1).all()) and not objective.linear
    if not reduced.envy and list(lesson.chains) == [objective.discount]:
        yield _least_payments(reduced), None
    if large and newton.applies(reduced, nonnegative):
        with suppress(SolverFailed):
            yield newton.solve(reduced, unit), None
    _check_size(reduced)
    if large:
        yield from _bounded(reduced, nonnegative, unit)
    yield from _conic(reduced, nonnegative, objective, unit)


def _least_payments(reduced: Reduced) -> np.ndarray:
    """Chapter 8's closed form: pay what the agent could gain, and lift everyone to equal pay."""
    lesson, mdp = reduced.lesson, reduced.lesson.mdp
    gamma = mdp.discount[0]
    V = np.array([optimise(mdp, block.need, gamma, lesson.on)[1] for block in reduced.own])
    if reduced.compared and mdp.z.any():
        V += ((V @ mdp.z).max() - V @ mdp.z)[:, None] / mdp.z.sum()
    return lesson.policy * (mdp.bellman_matrix(gamma) @ V.T).T


def _bounded(
    reduced: Reduced, nonnegative: bool, unit: float
) -> Iterator[tuple[np.ndarray, float]]:
    """The interior-point method or splitting, if the model's shape suits one of them."""
    lesson, mdp = reduced.lesson, reduced.lesson.mdp
    if reduced.compared and not reduced.envy and len(lesson.chains) > 1:
        return  # weak envy between discounts has no blocks to stack
    parts = [reduced]
    if not reduced.coupled:  # each agent is a program of its own
        parts = [replace(reduced, own=[b], weights=reduced.weights[[b.payee]]) for b in reduced.own]
    stacks = [Stack(part, nonnegative, unit) for part in parts]

    links, B, N = _links(mdp), mdp.bellman_matrix(0.5), len(lesson.on)
    order = reverse_cuthill_mckee(links, symmetric_mode=True)
    width = np.abs(np.subtract(*links[order][:, order].nonzero())).max() + 1
    fill, (views, k) = newton.factor(B.T @ B).nnz / N, stacks[0].own.shape
    held = views**2 * (k * N * width + 4 * np.sum(np.diff(B.indptr).astype(float) ** 2))
    # A band pays if it is little wider than sparse factors. Its cost grows with the views cubed.
    narrow = width < max(4 * fill, 50) and (views == 1 or width < max(150, N / 10))
    if narrow and held * len(stacks) < MOST_BAND:
        runs = [interior.candidates(stack, order) for stack in stacks]
    elif fill >= min(100 if reduced.envy else 40, N / 2):
        runs = [splitting.candidates(stack, fill) for stack in stacks]
    else:  # with sparse factors, the cone program is quicker
        return
    for found in zip(*runs):
        yield unit * np.vstack([delta for delta, _ in found]), unit * sum(low for _, low in found)


def _conic(
    reduced: Reduced, nonnegative: bool, objective: Objective, unit: float
) -> Iterator[tuple[np.ndarray, float | None]]:
    from fairrl.teaching import conic  # cvxpy is slow to import

    lesson = reduced.lesson
    # Only here can there be no scheme (chapter 5).
    if nonnegative and reduced.coupled and len(lesson.chains) > 1 and lesson.mdp.terminal.any():
        unit = conic.least_bonus(reduced, unit)
        if unit == np.inf:
            raise Infeasible(
                "No fair scheme teaches this target with bonuses alone. The agents discount "
                f"differently ({', '.join(f'{gamma:g}' for gamma in lesson.chains)}) and the "
                "process can end, so a bonus that holds one agent to the target lures another off "
                "it. A scheme exists if penalties are allowed (nonnegative=False), or if the "
                "discounts are equal."
            )
    large = len(lesson.on) > SMALL
    # On a narrow band, the solver's simple factors beat those that it would choose.
    narrow = large and _fill(lesson.mdp) < min(64, len(lesson.on) / 5) * len(lesson.on)
    factors = {"direct_solve_method": "qdldl" if narrow else "auto"}
    # The solver is most accurate when the answer is about one unit. Only a solve tells its size.
    for attempt, factor in enumerate((1, 1, 30, 1 / 30, 1e3, 1e-3, 1e6)):
        options = conic.QUICK if large and attempt == 0 else conic.INTERIOR
        with suppress(SolverFailed):
            rough = conic.solve(reduced, nonnegative, unit * factor, objective, options | factors)
            size, asked = np.abs(rough).max(), unit
            unit = size if factor == 1 and size else unit
            if attempt > 0 or size > asked / 30:
                yield rough, None
                if attempt > 0:
                    vertex = conic.nearest(reduced, nonnegative, unit / 1e3, rough)
                    yield vertex, objective(rough[reduced.kind])


def _check_size(reduced: Reduced) -> None:
    """Refuse a program whose matrices are too large to factor."""
    mdp, k = reduced.lesson.mdp, len(reduced.weights)
    rows = mdp.n_pairs * k * (k if reduced.envy else len(reduced.lesson.chains))
    fill = _fill(mdp) if rows <= MOST_ROWS and len(mdp.z) > 5000 else 0
    if rows > MOST_ROWS or fill > MOST_FILL:
        limit = MOST_FILL if fill else MOST_ROWS
        size = f"about {fill:,} entries in each factor" if fill else f"{rows:,} constraints"
        raise ValueError(
            f"This program would have {size}, past the limit of {limit:,}. "
            "Far larger models can be taught with penalties allowed and fairness=None or 'wef', or "
            "with 'sef' and one discount. `fairrl.teaching.penalty_scheme` is fair at any size."
        )


def _links(mdp: MDP) -> sparse.csr_array:
    """Sparse (N, N) with the pattern of B.T @ B."""
    return sparse.csr_array((mdp.E + mdp.P).T @ (mdp.E + mdp.P))


def _fill(mdp: MDP) -> int:
    """The size of the band that holds the factors of B.T @ B, after reordering the states."""
    links = _links(mdp)
    usual = np.diff(links.indptr) < 10 * len(mdp.z) ** 0.5
    hubs = int((~usual).sum()) * len(usual)  # each can be put last, where it fills one row
    if not usual.any():
        return hubs
    links = links[usual][:, usual]
    place = np.argsort(reverse_cuthill_mckee(links, symmetric_mode=True))
    return hubs + int((place - np.minimum.reduceat(place[links.indices], links.indptr[:-1])).sum())
