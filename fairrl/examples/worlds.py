"""Models for general use: the book's first example, and seeded families of any size."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fairrl.mdp import MDP


def numbered_agents(n: int) -> list[str]:
    """Names that count from 1, as the sources do."""
    return [f"agent {i + 1}" for i in range(n)]


def from_edges(edges: Sequence[tuple], **options: Any) -> MDP:
    """A deterministic model from rows (state, action, next state, each agent's reward).

    A state that no row leaves is terminal. `options` go to `MDP.from_arrays`.

    >>> from_edges([("in", "leave", "out", 1)], discount=1, start="in").terminal
    array([False,  True])
    """
    states: list[Hashable] = list(dict.fromkeys(edge[k] for k in (0, 2) for edge in edges))
    actions = list(dict.fromkeys(edge[1] for edge in edges))
    number = {name: s for s, name in enumerate(states)}
    S, A = len(states), len(actions)
    successors = np.zeros((S, A), dtype=int)
    rewards = np.zeros((len(edges[0]) - 3, S, A))
    available = np.zeros((S, A), dtype=bool)
    for state, action, after, *paid in edges:
        s, a = number[state], actions.index(action)
        if available[s, a]:
            raise ValueError(f"Action {action!r} in state {state!r} is given twice.")
        successors[s, a], rewards[:, s, a], available[s, a] = number[after], paid, True
    transitions = sparse.eye_array(S, format="csr")[successors.ravel()]
    return MDP.from_arrays(
        transitions, rewards, available=available, states=states, actions=actions, **options
    )


def evening() -> MDP:
    """Ann likes the opera, Bob likes the match, and both quite like a picnic.

    >>> evening().actions
    ('opera', 'match', 'picnic')
    """
    edges = [
        ("home", "opera", "home", 3, 0),
        ("home", "match", "home", 0, 4),
        ("home", "picnic", "home", 2, 2),
    ]
    return from_edges(edges, discount=0.9, start="home", agents=["Ann", "Bob"])


def lathe() -> MDP:
    """A machine that can be run gently or hard, and repaired or pushed until it breaks.

    >>> lathe().states
    ('sharp', 'worn', 'broken')
    """
    transitions, rewards = np.zeros((3, 4, 3)), np.zeros((2, 3, 4))
    pairs = [0, 0, 1, 1], [0, 1, 2, 3]
    transitions[pairs] = np.array([[1, 0, 0], [0, 1, 0], [1, 0, 0], [0, 0.5, 0.5]])
    rewards[0][pairs], rewards[1][pairs] = [1, 3, 0, 3], [2, 1, 1, 0]
    return MDP.from_arrays(
        transitions,
        rewards,
        discount=0.9,
        start="sharp",
        available=transitions.any(axis=2),
        states=["sharp", "worn", "broken"],
        actions=["gentle", "hard", "repair", "push"],
        agents=["owner", "operator"],
    )


def random_mdp(
    n_states: int,
    n_actions: int,
    n_agents: int,
    *,
    discount: Any = 0.9,
    successors: int = 4,
    terminal: int = 0,
    missing: float = 0.0,
    seed: int = 0,
) -> MDP:
    """Random moves, rewards uniform on [0, 1], and a uniform start on the non-terminal states.

    Each pair draws `successors` next states, with replacement. The last `terminal` states are
    terminal. Each other state keeps one action, and lacks each of the rest with chance `missing`.

    >>> int(random_mdp(5, 3, 2, terminal=1).n_pairs)
    12
    """
    rng = np.random.default_rng(seed)
    S, A, N = n_states, n_actions, n_states - terminal
    chances = rng.dirichlet(np.ones(successors), size=S * A).ravel()
    after = rng.integers(S, size=chances.size)
    starts = np.arange(0, chances.size + 1, successors)
    transitions = sparse.csr_array((chances, after, starts), shape=(S * A, S))
    rewards = rng.random((n_agents, S, A))
    available = rng.random((S, A)) >= missing
    available[np.arange(S), rng.integers(A, size=S)] = True
    available[N:] = False
    start = (np.arange(S) < N) / N
    return MDP.from_arrays(
        transitions, rewards, discount=discount, start=start, available=available
    )


def random_grid(
    side: int, n_agents: int, *, discount: Any = 0.9, slip: float = 0.1, seed: int = 0
) -> MDP:
    """A square grid with rewards uniform on [0, 1] and a uniform start.

    State `row * side + column` has four moves. With chance `slip` a random one is made instead,
    and a move into a wall stays put.

    >>> random_grid(3, 2).n_states
    9
    """
    S = side * side
    row, column = np.divmod(np.arange(S), side)
    steps = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
    neighbours = [
        np.clip(row + down, 0, side - 1) * side + np.clip(column + right, 0, side - 1)
        for down, right in steps.values()
    ]
    after = np.repeat(np.transpose(neighbours), 4, axis=0).ravel()
    chances = np.tile((1 - slip) * np.eye(4) + slip / 4, (S, 1)).ravel()
    transitions = sparse.csr_array((chances, after, np.arange(0, 16 * S + 1, 4)), shape=(4 * S, S))
    rewards = np.random.default_rng(seed).random((n_agents, S, 4))
    start = np.full(S, 1 / S)
    return MDP.from_arrays(
        transitions, rewards, discount=discount, start=start, actions=list(steps)
    )


def random_target(mdp: MDP, seed: int = 0) -> np.ndarray:
    """(S,) a uniformly random available action for each non-terminal state.

    >>> random_target(random_grid(2, 1)).shape
    (4,)
    """
    # A stream of its own, so that a model and a target with one seed are independent.
    scores = np.random.default_rng([seed, 1]).random(mdp.available.shape)
    return np.where(mdp.available, scores, -1).argmax(axis=1)
