"""Small models in which planning for welfare differs from planning for one agent."""

from typing import Any

from fairrl.examples.worlds import from_edges, numbered_agents
from fairrl.mdp import MDP


def bandit(arms: Any, discount: float = 0.9) -> MDP:
    """One state. Row k of `arms` is what arm k + 1 pays each agent.

    >>> bandit([[1, 0], [0, 3]]).actions
    ('arm 1', 'arm 2')
    """
    edges = [("here", f"arm {k + 1}", "here", *paid) for k, paid in enumerate(arms)]
    return from_edges(edges, discount=discount, start="here", agents=numbered_agents(len(arms[0])))


def compromise_bandit(discount: float = 0.9) -> MDP:
    """The three-armed bandit of Cousins et al., whose fair arm is nobody's favourite.

    >>> fr.evaluate(compromise_bandit(0.5), {"here": "arm 3"}).round(2)
    array([1.33, 1.33])
    """
    return bandit([[1, 0], [0, 1], [2 / 3, 2 / 3]], discount)


def asymmetric_start(head_start: float = 1, discount: float = 0.9) -> MDP:
    """Our reconstruction of the asymmetric start bandit of Cousins et al. It starts at "left".

    >>> asymmetric_start().states
    ('left', 'right', 'hub')
    """
    edges = [
        ("left", "enter", "hub", head_start, 0),
        ("right", "enter", "hub", 0, head_start),
        ("hub", "arm 1", "hub", 1, 0),
        ("hub", "arm 2", "hub", 0, 1),
    ]
    return from_edges(edges, discount=discount, start="left", agents=numbered_agents(2))


def two_rooms(consolation: float = 0.1, discount: float = 0.9) -> MDP:
    """This book's example in which planning afresh hurts everyone. A coin picks the room.

    >>> two_rooms().states
    ('door', 'X', 'Y')
    """
    k, stay = consolation, [[0, 1, 0], [0, 0, 1]]
    return MDP.from_arrays(
        [[[0, 0.5, 0.5]] * 3, [stay[0]] * 3, [stay[1]] * 3],
        [[[0, 0, 0], [0, 1, 0], [0, k, 0]], [[0, 0, 0], [0, 0, k], [0, 0, 1]]],
        discount=discount,
        start="door",
        available=[[1, 0, 0], [0, 1, 1], [0, 1, 1]],
        states=["door", "X", "Y"],
        actions=["enter", "arm 1", "arm 2"],
        agents=numbered_agents(2),
    )
