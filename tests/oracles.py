"""Slow, plain answers that share no code with the package's solvers."""

import itertools

import numpy as np
from hypothesis import strategies as st

import fairrl as fr


def dense(mdp):
    """(S, A, S) transitions."""
    return mdp.transitions.toarray().reshape(mdp.n_states, mdp.n_actions, mdp.n_states)


def deterministic_policies(mdp):
    """Every deterministic policy, as (S,) action indices."""
    choices = [np.flatnonzero(row) if row.any() else [0] for row in mdp.available]
    return [np.array(policy) for policy in itertools.product(*choices)]


def values(mdp, policy, rewards, discount):
    """(S,) values of (S,) action indices for (S, A) rewards, by a dense inverse."""
    s = np.arange(mdp.n_states)
    paid = np.where(mdp.terminal, 0, rewards[s, policy])
    return np.linalg.inv(np.eye(mdp.n_states) - discount * dense(mdp)[s, policy]) @ paid


@st.composite
def small_models(draw, common_discount=False, discounts=(0, 0.3, 0.5, 0.8, 0.9, 0.99)):
    """Up to 4 live states, with terminal states, missing actions and rewards of both signs."""
    n, terminal = draw(st.integers(1, 3)), draw(st.integers(0, 2))
    gammas = draw(st.lists(st.sampled_from(discounts), min_size=n, max_size=n))
    mdp = fr.examples.random_mdp(
        draw(st.integers(1, 4)) + terminal,
        draw(st.integers(2, 3)),
        n,
        discount=gammas[0] if common_discount else gammas,
        successors=draw(st.integers(1, 3)),
        terminal=terminal,
        missing=0.25,
        seed=draw(st.integers(0, 10**6)),
    )
    start = draw(st.sampled_from([0, mdp.start]))
    return mdp.replace(rewards=2 * mdp.rewards - 1, start=start)


def margins(mdp, target, adjustments):
    """(n,) the least lead of the (S,) target over any other available action."""
    others = mdp.available & (np.arange(mdp.n_actions) != target[:, None])
    found = []
    for rewards, gamma in zip(mdp.rewards + adjustments, mdp.discount):
        V = values(mdp, target, rewards, gamma)
        found.append((V[:, None] - rewards - gamma * dense(mdp) @ V)[others].min(initial=np.inf))
    return np.array(found)
