"""The other side of the game: a simulator, the adversaries and the judge."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from random import Random

import numpy as np

from fairrl.dynamic import state_values
from fairrl.inputs import read_number
from fairrl.learning.learner import Learner
from fairrl.mdp import MDP
from fairrl.planning import plan
from fairrl.welfare import Egalitarian, Gini, Utilitarian, Welfare

Questions = Iterator[tuple[int, Welfare]]


class Simulator:
    """Draws steps from a model. With `coin`, a reward is either `coin` or 0, with the same mean.

    >>> Simulator(fr.examples.trap()).step(0, 0)
    ((0.5, 0.5), 0)
    """

    def __init__(self, mdp: MDP, *, coin: float | None = None, seed: int = 0) -> None:
        if coin is not None and not 0 <= mdp.R.min() <= mdp.R.max() <= read_number(
            coin, "`coin`", 0
        ):
            raise ValueError(f"Coins that pay {coin:g} need every reward to be from 0 to {coin:g}.")
        self.rng, self._coin = Random(int(seed)), coin
        self._uniform = self.rng.random
        self._rows = {}
        moves, pairs = mdp.moves, zip(mdp.pair_state.tolist(), mdp.pair_action.tolist())
        for k, (pair, reward) in enumerate(zip(pairs, mdp.R.T.tolist())):
            row = slice(moves.indptr[k], moves.indptr[k + 1])
            cuts = moves.data[row].cumsum()[:-1].tolist()
            self._rows[pair] = tuple(reward), moves.indices[row].tolist(), cuts

    def step(self, state: int, action: int) -> tuple[tuple[float, ...], int]:
        """Each agent's reward, and the next state."""
        try:
            reward, successors, cuts = self._rows[state, action]
        except KeyError:
            raise ValueError(f"Action {action} is not available in state {state}.") from None
        if coin := self._coin:
            reward = tuple([coin if coin * self._uniform() < mean else 0.0 for mean in reward])
        return reward, successors[bisect(cuts, self._uniform())]


def standard_welfares(n_agents: int) -> list[Welfare]:
    """Egalitarian, utilitarian, Gini, and one that favours each agent. All are 1-Lipschitz.

    >>> len(standard_welfares(2))
    5
    """
    ranks = np.arange(n_agents, 0, -1)
    favours = [Utilitarian(1 + 99 * row) for row in np.eye(n_agents)]
    return list(dict.fromkeys([Egalitarian(), Utilitarian(), Gini(ranks / ranks.sum()), *favours]))


def random_adversary(learner: Learner, welfares: Sequence[Welfare], rng: Random) -> Questions:
    """Picks states and welfares uniformly, until the learner is confident everywhere.

    An adversary is any function like this one. It yields a state and a welfare at the start of the
    game and after each exploit, and the game ends when it does.

    >>> learner = fr.learning.E4(1, 2, 2, discount=0.5, reward_max=1, epsilon=1, delta=0.1)
    >>> next(random_adversary(learner, [Egalitarian()], Random(0)))
    (0, Egalitarian())
    """
    while True:
        done = learner.confident.all()
        yield rng.randrange(learner.n_states), rng.choice(welfares)
        if done:
            return


def hostile_adversary(learner: Learner, welfares: Sequence[Welfare], rng: Random) -> Questions:
    """Strikes when the evidence is thinnest, and otherwise makes the learner work.

    Whenever the learner's sets have changed, it asks about every welfare in every confident state.
    Then it sends the learner to a state in which it must explore.

    >>> learner = fr.learning.E4(1, 2, 2, discount=0.5, reward_max=1, epsilon=1, delta=0.1)
    >>> next(hostile_adversary(learner, [Egalitarian()], Random(0)))
    (0, Egalitarian())
    """
    while True:
        sets, confident = learner.sets, learner.confident
        for state in np.flatnonzero(confident).tolist():
            for welfare in welfares:
                yield state, welfare
        if confident.all():
            return
        doubtful, welfare = np.flatnonzero(~confident).tolist(), rng.choice(welfares)
        while learner.sets is sets:
            yield rng.choice(doubtful), welfare


class Judge:
    """Finds the welfare that a policy loses in the true model, from exact values."""

    def __init__(self, mdp: MDP) -> None:
        self.mdp = mdp
        self._known: dict[tuple[int, int], tuple[Welfare, float, np.ndarray | None, float]] = {}

    def loss(self, state: int, welfare: Welfare, policy: np.ndarray) -> float:
        """The best welfare from `state`, less that of the (S, A) policy."""
        if self.mdp.terminal[state]:
            return 0.0
        key = state, id(welfare)  # the entry keeps the welfare alive, and so its id unique
        if key not in self._known:
            if len(self._known) > 1000:
                self._known.clear()
            self._known[key] = welfare, plan(self.mdp, welfare, start=state).welfare, None, 0.0
        _, best, last, loss = self._known[key]
        if last is None or not np.array_equal(policy, last):
            values = np.maximum(
                state_values(self.mdp, policy)[:, state], 0 if self.mdp.R.min() >= 0 else -np.inf
            )
            loss = max(best - welfare(values), 0.0)
            self._known[key] = welfare, best, np.array(policy), loss
        return loss
