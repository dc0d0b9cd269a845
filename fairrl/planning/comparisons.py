"""Questions that are answered by comparing plans."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fairrl.dynamic import Chain, evaluate, optimise
from fairrl.mdp import MDP
from fairrl.planning.planner import plan, prepare, read_beneficiaries, read_by_agent
from fairrl.policies import choosing
from fairrl.progress import progress
from fairrl.results import Result, frame
from fairrl.welfare import Utilitarian, Welfare

if TYPE_CHECKING:
    import pandas as pd

MOST_FRONT_ENTRIES = 200_000_000


def regret(mdp: MDP, policy: Any, welfare: Welfare, **options: Any) -> float:
    """How far a policy's welfare falls short of the optimum. `options` are those of `plan`.

    It is negative only for a policy that breaks a floor.

    >>> round(regret(fr.examples.evening(), {"home": "opera"}, fr.welfare.Utilitarian()), 6)
    5.0
    """
    best = plan(mdp, welfare, **options)
    values = evaluate(best.mdp, policy) - read_by_agent(
        mdp, options.get("baseline"), "baseline", 0.0
    )
    gap = best.welfare - welfare(values[read_beneficiaries(mdp, options.get("beneficiaries"))])
    return gap if options.get("floors") is not None else max(gap, 0.0)


def efficiency_loss(mdp: MDP, welfare: Welfare, **options: Any) -> float:
    """The average value that is given up by planning for `welfare` and not for the average.

    `options` are those of `plan`, and apply to both.

    >>> mdp = fr.examples.bandit([[1, 0], [0, 3]])
    >>> round(efficiency_loss(mdp, fr.welfare.Egalitarian()), 6)
    7.5
    """
    return regret(mdp, plan(mdp, welfare, **options).policy, Utilitarian(), **options)


@dataclass(frozen=True, eq=False, repr=False)
class Front(Result):
    """The k corners of two agents' Pareto front, in order of the first agent's value.

    Attributes:
        agents: The two agents.
        values: (k, 2) their values at each corner.
        policies: (k, S, A) a deterministic policy for each corner.

    >>> fr.pareto_front(fr.examples.evening()).policies[1]
    array([[0., 0., 1.]])
    """

    agents: tuple
    values: np.ndarray
    policies: np.ndarray

    def title(self) -> str:
        return "Corners of the Pareto front"

    def to_frame(self) -> pd.DataFrame:
        """The values: a row for each corner."""
        return frame(self.values, columns=self.agents)


def pareto_front(mdp: MDP, agents: Any = None, *, start: Any = None) -> Front:
    """The value pairs from which neither of two agents can gain unless the other loses.

    The two `agents` need naming only if the model has more.

    >>> pareto_front(fr.examples.evening()).values
    array([[ 0., 40.],
           [20., 20.],
           [30.,  0.]])
    """
    mdp = prepare(mdp, start)
    two, gamma = read_beneficiaries(mdp, agents), mdp.discount[0]
    if len(two) != 2:
        raise ValueError(f"A front is drawn for two agents, not {len(two)}. Name two in `agents`.")
    # There can be a corner for each pair, and each has a whole policy.
    if (entries := mdp.n_pairs * mdp.available.size) > MOST_FRONT_ENTRIES:
        raise ValueError(
            f"This front could take {8e-9 * entries:.0f} GB. To find some of its points, call "
            "`plan` with a few weighted utilitarian welfares."
        )

    def corner(weights: Any, guess: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        pairs = optimise(mdp, weights @ mdp.R[two], gamma, guess)[0]
        return mdp.R[two] @ Chain(mdp, choosing(mdp, pairs), gamma).occupancy(), pairs

    done, ahead = [corner(np.array([0, 1]), None)], [corner(np.array([1, 0]), None)]
    noise = 1e-10 * np.abs([done[0][0], ahead[0][0]]).max(axis=0)

    def normal(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.maximum([left[1] - right[1], right[0] - left[0]], 0)

    def bulges(left: np.ndarray, middle: np.ndarray, right: np.ndarray) -> bool:
        return bool(normal(left, right) @ (middle - left - noise) > 0)

    with progress("Tracing the front", unit=" solves") as bar:
        while ahead:  # look beyond the line between two corners, until there is nothing there
            (left, pairs), (right, _) = done[-1], ahead[-1]
            found = corner(normal(left, right), pairs)
            if bulges(left, found[0], right):
                ahead.append(found)
            else:
                if len(done) > 1 and not bulges(done[-2][0], left, right):
                    done.pop()  # it was in the middle of an edge
                done.append(ahead.pop())
            bar.update()
    # One agent's best policy may be needlessly bad for the other.
    if done[1][0][1] >= done[0][0][1] - noise[1]:
        done.pop(0)
    if len(done) > 1 and done[-2][0][0] >= done[-1][0][0] - noise[0]:
        done.pop()
    policies = mdp.to_grid(np.array([choosing(mdp, pairs) for _, pairs in done]))
    return Front(tuple(mdp.agents[i] for i in two), np.array([v for v, _ in done]), policies)
