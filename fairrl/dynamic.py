"""Dynamic programming: values, occupancies and best responses.

Every linear solve lives here. The first part works on the model's m pairs and N non-terminal
states. The second part, for users, takes and returns arrays over all S states and A actions.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import csgraph, linalg

from fairrl.errors import SolverFailed
from fairrl.mdp import MDP
from fairrl.policies import choosing, read_policy
from fairrl.results import Result, frame

if TYPE_CHECKING:
    import pandas as pd

ROUNDING = 1e-13  # a residual this small, beside the solution, counts as exact


class Chain:
    """The Markov chain that one policy makes of the model, under one discount.

    `policy` is (m,) probabilities. Values solve (I - γP)V = r, and visits solve its transpose.
    """

    def __init__(self, mdp: MDP, policy: np.ndarray, discount: float) -> None:
        self.mdp, self.policy, self.discount = mdp, policy, discount
        self._taken = np.flatnonzero(policy > 0)
        self._moves = self._average(mdp.quick_P)
        self._dense = isinstance(self._moves, np.ndarray)
        self._factors: linalg.SuperLU | None = None

    def values(self, rewards: np.ndarray) -> np.ndarray:
        """(N,) values of (m,) rewards, or (k, N) of (k, m)."""
        return self._solve(self._average(rewards.T).T, transpose=False)

    def visits(self, start: np.ndarray) -> np.ndarray:
        """(N,) discounted visits to each state, from (N,) starting weights of any sign."""
        return self._solve(start, transpose=True)

    def start_visits(
        self, guess: np.ndarray | None = None, accuracy: float = ROUNDING
    ) -> np.ndarray:
        """(N,) the same from the model's start. A good (N,) guess saves time."""
        visits = np.maximum(self._solve(self.mdp.z, True, guess, accuracy), 0)
        if not self._dense and self._factors is None:  # iteration leaves dust on unreached states
            visits *= reached(self.mdp, self.policy, self.discount)
        return visits

    def occupancy(self) -> np.ndarray:
        """(m,) expected discounted uses of each pair, from the model's start."""
        return self.start_visits()[self.mdp.owner] * self.policy

    def _average(self, by_pair: Any) -> Any:
        """Average the m rows of an array into N, by the policy."""
        if len(self._taken) == len(self.mdp.z):
            return by_pair[self._taken]
        starts = np.searchsorted(self.mdp.owner[self._taken], np.arange(len(self.mdp.z) + 1))
        return (
            sparse.csr_array((self.policy[self._taken], self._taken, starts), self.mdp.P.T.shape)
            @ by_pair
        )

    def _solve(
        self,
        rhs: np.ndarray,
        transpose: bool,
        guess: np.ndarray | None = None,
        accuracy: float = ROUNDING,
    ) -> np.ndarray:
        moves, N = self._moves.T if transpose else self._moves, len(self.mdp.z)
        if self._dense:
            matrix = -self.discount * moves
            matrix.flat[:: N + 1] += 1
            return lapack.dgesv(matrix, rhs.T)[2].T  # np.linalg.solve, without its overhead
        if rhs.ndim > 1:
            return np.array([self._solve(row, transpose) for row in rhs])
        # Iteration is quick on a chain that mixes well, where factors fill in. On a chain that
        # mixes slowly, such as a corridor, it is the other way round.
        if self._factors is None:
            x = _iterate(
                self.discount * moves, rhs, guess, accuracy, np.sum if transpose else np.max
            )
            if x is not None:
                return x
            matrix = sparse.eye_array(N, format="csc") - self.discount * self._moves.tocsc()
            self._factors = linalg.splu(matrix, diag_pivot_thresh=0)  # it is diagonally dominant
        return self._factors.solve(rhs, "T" if transpose else "N")


def _iterate(
    step: sparse.sparray, rhs: np.ndarray, guess: np.ndarray | None, accuracy: float, norm: Callable
) -> np.ndarray | None:
    """Solve x = rhs + step @ x, or give up when progress stalls. Only the residual is trusted."""
    if not rhs.any():
        return np.zeros_like(rhs)
    # From a zero guess, a uniform or one-state right-hand side makes BiCGSTAB break down.
    x = np.random.default_rng(0).random(len(rhs)) * np.abs(rhs).mean() if guess is None else guess
    operator = linalg.LinearOperator(step.shape, lambda x: x - step @ x, dtype=float)
    sweeping, before = guess is not None, np.inf  # from a good guess, plain sweeps may be enough
    while True:
        after = rhs + step @ x
        size, enough = norm(np.abs(after - x)), accuracy * norm(np.abs(x))
        if size <= enough < np.inf:
            return after
        stalled = not size < before / 5
        if stalled and not sweeping:
            return None
        sweeping, before = sweeping and not stalled, size
        if sweeping:
            for _ in range(4):
                after = step @ after
                after += rhs
            x = after
            continue
        with np.errstate(all="ignore"):
            goal = np.clip(enough / size / 3, 1e-12, 1e-3)  # never so modest as to look stalled
            x = x + size * linalg.bicgstab(operator, (after - x) / size, rtol=goal, maxiter=80)[0]
        before /= 6  # BiCGSTAB costs more than sweeps, so it must gain more to be worth repeating


def greedy(mdp: MDP, q: np.ndarray) -> np.ndarray:
    """(N,) the first pair with the largest of the (m,) scores `q` in each state."""
    if len(q) == len(mdp.z) * mdp.n_actions:  # every state has every action
        return mdp.first_pair + q.reshape(-1, mdp.n_actions).argmax(axis=1)
    best = np.flatnonzero(q == np.maximum.reduceat(q, mdp.first_pair)[mdp.owner])
    return best[np.searchsorted(best, mdp.first_pair)]


def optimise(
    mdp: MDP, rewards: np.ndarray, discount: float, pairs: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Policy iteration on (m,) rewards, from the (N,) `pairs` if given.

    Returns the (N,) pairs of a policy that is optimal from every state, and its (N,) values.
    """
    pairs = greedy(mdp, rewards) if pairs is None else pairs
    tried: set[int] = set()
    while True:
        V = Chain(mdp, choosing(mdp, pairs), discount).values(rewards)
        q = rewards + discount * (mdp.quick_P @ V)
        # Only rounding, between actions that tie, can lead back to an earlier policy.
        settled = (q - q[pairs][mdp.owner]).max() <= 10 * ROUNDING * np.abs(V).max()
        if settled or (mark := hash(pairs.tobytes())) in tried:
            return pairs, V
        if len(tried) > 1000 + len(V):
            raise SolverFailed("Policy iteration did not settle. Is the discount too close to 1?")
        tried.add(mark)
        # Sweeps cost less than solves, and carry news of a distant reward further each round.
        for _ in range(min(20, len(mdp.z) // 30)):
            q = rewards + discount * (mdp.quick_P @ np.maximum.reduceat(q, mdp.first_pair))
        pairs = greedy(mdp, q)


def nearly_optimise(
    mdp: MDP, rewards: np.ndarray, discount: float, V: np.ndarray, tolerance: float, horizon: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Modified policy iteration from the (N,) guess V, until within `tolerance` of optimal.

    `horizon` bounds the total occupancy of any policy from any state. Returns (N,) pairs, a better
    guess, and a value from the start that no policy can beat.
    """
    P, ends = mdp.quick_P, mdp.terminal.any()
    # An exact solve ends the work: at once on a small model, and otherwise if sweeps are too slow.
    for sweeps in (8, 16, 24, 32, 40, 48, 56, None, 0) if sparse.issparse(P) else (None, 0):
        q = P @ (discount * V)
        q += rewards
        pairs = greedy(mdp, q)
        if sweeps is None:
            V = optimise(mdp, rewards, discount, pairs)[1]
            continue
        # Each later step can add at most the largest residual, and a terminal state adds 0.
        best = q[pairs]
        V, residual = best, best - V
        low, high = residual.min(), residual.max()
        low, high = (min(low, 0), max(high, 0)) if ends else (low, high)
        if not sweeps or (horizon - 1) * (high - low) <= tolerance:
            break
        step, paid = P[pairs], rewards[pairs]
        step.data *= discount
        for _ in range(sweeps):
            V = step @ V
            V += paid
    return pairs, V, float(mdp.z @ V + mdp.z.sum() * (horizon - 1) * high)


def reached(mdp: MDP, policy: np.ndarray, discount: float) -> np.ndarray:
    """(N,) booleans: the states where an (m,) policy has any occupancy, however small."""
    if discount == 0 or mdp.z.all() or not mdp.z.any():
        return mdp.z > 0
    taken = np.flatnonzero(policy)
    graph = mdp.E[taken].T @ mdp.P[taken]
    steps = csgraph.dijkstra(graph, indices=np.flatnonzero(mdp.z), unweighted=True, min_only=True)
    return np.isfinite(steps)


def occupancies(mdp: MDP, policy: np.ndarray) -> np.ndarray:
    """(n, m) occupancies of an (m,) policy under each agent's discount."""
    gammas, group = np.unique(mdp.discount, return_inverse=True)
    return np.array([Chain(mdp, policy, gamma).occupancy() for gamma in gammas])[group]


def agent_values(mdp: MDP, policy: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    """(n, N) values of an (m,) policy for (n, m) rewards, under each agent's discount."""
    V = np.empty((mdp.n_agents, len(mdp.z)))
    for gamma in np.unique(mdp.discount):
        group = mdp.discount == gamma
        V[group] = Chain(mdp, policy, gamma).values(rewards[group])
    return V


def evaluate(mdp: MDP, policy: Any) -> np.ndarray:
    """(n,) each agent's exact value of a policy, from the start.

    `policy` is action indices (S,), probabilities (S, A), or a mapping by name.

    >>> evaluate(fr.examples.evening(), {"home": {"opera": 0.5, "match": 0.5}})
    array([15., 20.])
    """
    return np.vecdot(occupancies(mdp, read_policy(mdp, policy)), mdp.R)


def state_values(mdp: MDP, policy: Any) -> np.ndarray:
    """(n, S) each agent's exact value of a policy, from every state.

    >>> state_values(fr.examples.evening(), {"home": "opera"})[0]
    array([30.])
    """
    V = np.zeros((mdp.n_agents, mdp.n_states))
    V[:, ~mdp.terminal] = agent_values(mdp, read_policy(mdp, policy), mdp.R)
    return V


def occupancy(mdp: MDP, policy: Any) -> np.ndarray:
    """(n, S, A) expected uses of each state and action, discounted as each agent discounts.

    >>> occupancy(fr.examples.evening(), {"home": "picnic"})[0]
    array([[ 0.,  0., 10.]])
    """
    return mdp.to_grid(occupancies(mdp, read_policy(mdp, policy)))


@dataclass(frozen=True, eq=False, repr=False)
class BestResponse(Result):
    """What one agent does when left alone.

    Attributes:
        policy: (S, A) a deterministic policy that is optimal from every state.
        state_values: (S,) its value from each state.
        value: Its value from the start.

    >>> fr.best_response(fr.examples.lathe(), "owner").to_frame().action["worn"]
    'repair'
    """

    mdp: MDP
    policy: np.ndarray
    state_values: np.ndarray
    value: float

    def title(self) -> str:
        return f"Best response, worth {self.value:.6g} from the start"

    def to_frame(self) -> pd.DataFrame:
        """The action and the value in each state."""
        actions = [self.mdp.actions[row.argmax()] if row.any() else None for row in self.policy]
        return frame({"action": actions, "value": self.state_values}, self.mdp.states)


def best_response(mdp: MDP, agent: Any = None) -> BestResponse:
    """The optimal policy of one agent, who need not be named if there is no other.

    >>> best_response(fr.examples.evening(), "Bob").policy
    array([[0., 1., 0.]])
    """
    if agent is None and mdp.n_agents > 1:
        raise ValueError(f"Say whose best response you want. {mdp.agents.suggest('')}")
    i = 0 if agent is None else mdp.agents.position(agent, "agent")
    pairs, live_values = optimise(mdp, mdp.R[i], mdp.discount[i])
    V = np.zeros(mdp.n_states)
    V[~mdp.terminal] = live_values
    return BestResponse(mdp, mdp.to_grid(choosing(mdp, pairs)), V, float(mdp.start @ V))
