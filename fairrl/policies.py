"""Policies as users write them, turned into one probability for each available pair."""

from typing import Any

import numpy as np

from fairrl.inputs import check_probabilities, check_totals, read_by_name, read_numbers
from fairrl.mdp import MDP


def read_policy(mdp: MDP, policy: Any) -> np.ndarray:
    """(m,) probabilities that sum to 1 in each non-terminal state.

    `policy` is action indices (S,), probabilities (S, A), a DataFrame of them with states as rows,
    or a mapping from each state to an action or to a mapping of probabilities. A mapping may leave
    out the states that offer no choice.
    """
    if hasattr(policy, "iterrows"):
        policy = dict(policy.fillna(0).iterrows())
    if hasattr(policy, "items"):
        policy = _from_mapping(mdp, policy)
    grid = read_numbers(policy, "A policy that is not a mapping from state to action")
    if grid.shape == (mdp.n_states,):
        return _from_indices(mdp, grid)
    if grid.shape != mdp.available.shape:
        raise ValueError(
            f"A policy must be {mdp.n_states} action indices, probabilities of shape "
            f"{mdp.available.shape}, or a mapping by name, not an array of shape {grid.shape}."
        )
    chances = grid[mdp.available]
    check_probabilities(chances, mdp.describe)
    totals = np.add.reduceat(chances, mdp.first_pair)
    check_totals(totals, lambda k: f"the available actions in state {_live_name(mdp, k)!r}")
    return chances / totals[mdp.owner]


def read_target(mdp: MDP, target: Any) -> np.ndarray:
    """(N,) the pair that a deterministic policy takes in each non-terminal state."""
    chances = read_policy(mdp, target)
    for k in np.flatnonzero(np.minimum(chances, 1 - chances) > 1e-9)[:1]:
        raise ValueError(
            f"A target must be deterministic, but it takes {mdp.describe(k)} with probability "
            f"{chances[k]:.6g}. No reward can make an agent strictly prefer to toss a coin."
        )
    return np.flatnonzero(chances > 0.5)


def choosing(mdp: MDP, pairs: np.ndarray) -> np.ndarray:
    """(m,) the probabilities of the deterministic policy that takes the (N,) `pairs`."""
    chances = np.zeros(mdp.n_pairs)
    chances[pairs] = 1
    return chances


def _live_name(mdp: MDP, k: int) -> Any:
    return mdp.states[mdp.pair_state[mdp.first_pair[k]]]


def _from_indices(mdp: MDP, indices: np.ndarray) -> np.ndarray:
    chances = (indices[mdp.pair_state] == mdp.pair_action).astype(float)
    for k in np.flatnonzero(np.add.reduceat(chances, mdp.first_pair) == 0)[:1]:
        index = indices[~mdp.terminal][k]
        action = repr(mdp.actions[int(index)]) if index in range(mdp.n_actions) else f"{index:g}"
        raise ValueError(f"Action {action} is not available in state {_live_name(mdp, k)!r}.")
    return chances


def _from_mapping(mdp: MDP, policy: Any) -> np.ndarray:
    grid = np.zeros(mdp.available.shape)
    missing = ~mdp.terminal
    for state, choice in policy.items():
        s = mdp.states.position(state, "state")
        if mdp.terminal[s]:
            continue
        if not missing[s]:
            raise ValueError(f"The policy gives state {mdp.states[s]!r} twice.")
        missing[s] = False
        if hasattr(choice, "items"):
            grid[s] = read_by_name(choice, mdp.actions, "action", default=0.0)
        elif mdp.available[s, a := mdp.actions.position(choice, "action")]:
            grid[s, a] = 1
        else:
            raise ValueError(f"Action {choice!r} is not available in state {mdp.states[s]!r}.")
    for s in np.flatnonzero(missing & (mdp.available.sum(axis=1) > 1))[:1]:
        raise ValueError(f"The policy gives no action for state {mdp.states[s]!r}.")
    grid[missing] = mdp.available[missing]
    return grid
