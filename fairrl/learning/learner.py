"""The learner's side of the KWIK-AF protocol, and all that the two learners share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairrl import validation
from fairrl.errors import SolverFailed
from fairrl.inputs import read_count, read_number, read_numbers
from fairrl.learning.experience import Experience
from fairrl.mdp import MDP
from fairrl.planning.planner import TOLERANCE, check_concave, plan
from fairrl.results import read_only
from fairrl.welfare import Gini, PowerMean, Shifted, Welfare

MOST_PAIRS = 1_000_000


@dataclass(frozen=True)
class Explore:
    """The answer "I don't know yet": take this action, and report back with `observe`.

    >>> Explore(1).action
    1
    """

    action: int


@dataclass(frozen=True, eq=False)
class Exploit:
    """The answer "I know": an (S, A) policy for the state and the welfare that were asked about.

    `guaranteed` is False if the learner's constants were overridden.

    >>> Exploit(np.eye(2)).guaranteed
    True
    """

    policy: np.ndarray
    guaranteed: bool = True


def outline(mdp: MDP) -> dict[str, Any]:
    """All that a learner may know of a model beforehand, as keyword arguments.

    >>> list(outline(fr.examples.trap()))
    ['n_states', 'n_actions', 'n_agents', 'discount', 'available']
    """
    if np.ptp(mdp.discount):
        raise ValueError(
            f"Learning needs one discount for all agents, not {mdp.discount.tolist()}."
        )
    sizes = {"n_states": mdp.n_states, "n_actions": mdp.n_actions, "n_agents": mdp.n_agents}
    return sizes | {"discount": float(mdp.discount[0]), "available": mdp.available}


class Learner(ABC):
    """With probability 1 - `delta`, never outputs a policy more than `epsilon` from optimal.

    States and actions are numbered from 0.

    Args:
        discount: Below 1.
        reward_max: Every reward lies between 0 and this.
        epsilon: The welfare that may be lost, in the units of the values.
        delta: The chance that the guarantee fails.
        lipschitz: The largest Lipschitz constant of the welfare functions that will be asked about.
        available: (S, A) booleans. A state with no action is terminal, and must be declared here.

    Attributes:
        accuracy: α, the share of the largest possible value to within which values are learned.
        sets: For each state, the name of the set that it is in.
        confident: (S,) booleans: the states in which the learner is ready to exploit.
        guaranteed: Whether the constants are those that carry the guarantee.

    >>> settings = {"discount": 0, "reward_max": 1, "epsilon": 0.1, "delta": 0.1}
    >>> learner = fr.learning.E4(1, 1, 1, **settings, samples=1)
    >>> learner.observe(0, learner.act(0, fr.welfare.Utilitarian()).action, [0.5], 0)
    >>> learner.act(0, fr.welfare.Utilitarian()).policy
    array([[1.]])
    """

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        n_agents: int,
        *,
        discount: float,
        reward_max: float,
        epsilon: float,
        delta: float,
        lipschitz: float = 1.0,
        available: Any = None,
    ) -> None:
        S, A = read_count(n_states, "`n_states`"), read_count(n_actions, "`n_actions`")
        if S * A > MOST_PAIRS:
            raise ValueError(
                f"A learner must try every pair many times, and {S * A:,} pairs is past the limit "
                f"of {MOST_PAIRS:,}. If you know the model, use `plan`."
            )
        self.n_states, self.n_agents = S, read_count(n_agents, "`n_agents`")
        self.available = read_only(validation.available_pairs(available, S, A))
        self.discount = read_number(discount, "The discount", 0, 1)
        self.delta = read_number(delta, "`delta`", 0, 1)
        self.reward_max = read_number(reward_max, "`reward_max`", 0)
        self.lipschitz = read_number(lipschitz, "`lipschitz`", 0)
        self.epsilon = read_number(epsilon, "`epsilon`", 0)
        if self.discount == 1 or self.delta in (0, 1) or 0 in (self.reward_max, self.lipschitz):
            raise ValueError(
                "A learner needs a discount below 1, `delta` strictly between 0 and 1, and a "
                "positive `reward_max` and `lipschitz`."
            )
        self.value_max = self.reward_max / (1 - self.discount)
        self._slack = TOLERANCE * self.lipschitz * self.value_max  # what the planner may lose
        if self.epsilon <= self._slack:
            raise ValueError(f"`epsilon` must exceed the planner's tolerance, {self._slack:g}.")
        self.accuracy = min(
            (self.epsilon - self._slack) / (2 * self.lipschitz * self.value_max), 0.5
        )

        self.guaranteed = True
        self.sets: tuple[str, ...] = ()
        self._state_of, self._action_of = np.nonzero(self.available)
        self._live, self._first_pair = np.unique(self._state_of, return_index=True)
        self._pair = {
            key: k for k, key in enumerate(map(tuple, np.argwhere(self.available).tolist()))
        }
        self._states = frozenset(range(S))
        self._explore = [Explore(a) for a in range(A)]
        self._experience = Experience(self.available, self.n_agents, self.discount)
        self._checked: Any = object()
        self._take_snapshot()

    def act(self, state: int, welfare: Welfare) -> Explore | Exploit:
        """Explore, or else give a policy that is nearly optimal for `welfare` from `state`."""
        if welfare is not self._checked:
            self._check_welfare(welfare)
        if state not in self._states:
            raise self._no_such_state(state)
        action = self._choose(state)
        return self._exploit(state, welfare) if action < 0 else self._explore[action]

    def observe(self, state: int, action: int, reward: Any, next_state: int) -> None:
        """Learn from one step. `reward` has an entry for each agent."""
        pair = self._pair.get((state, action))
        if pair is None:
            raise ValueError(f"Action {action} is not available in state {state}.")
        if next_state not in self._states:
            raise self._no_such_state(next_state)
        if type(reward) is not tuple:
            reward = tuple(read_numbers(reward, "The reward").ravel().tolist())
        if len(reward) != self.n_agents:
            raise ValueError(f"Give a reward for each of the {self.n_agents} agents, not {reward}.")
        for amount in reward:
            if not 0 <= amount <= self.reward_max:
                raise ValueError(
                    f"The reward of agent {reward.index(amount)} for action {action} in state "
                    f"{state} is {amount}, outside 0 to reward_max = {self.reward_max:g}."
                )
        self._learn(state, pair, reward, next_state)

    def policy(self, state: int, welfare: Welfare) -> np.ndarray:
        """(S, A) the empirical model's best policy. Only a confident state's is guaranteed."""
        self._check_welfare(welfare)
        return self._exploit(state, welfare).policy

    @property
    def model(self) -> MDP:
        """The empirical model from which the learner exploits."""
        return self._snapshot.model

    @abstractmethod
    def _choose(self, state: int) -> int:
        """The action with which to explore, or -1 to exploit."""

    @abstractmethod
    def _learn(self, state: int, pair: int, reward: tuple[float, ...], next_state: int) -> None:
        """Take in a step that has been checked."""

    def _take_snapshot(self) -> None:
        self._snapshot = self._experience.snapshot()
        self._answers: dict[tuple[int, Welfare], Exploit] = {}

    def _publish(self, sets: np.ndarray, confident: np.ndarray) -> None:
        if (names := tuple(sets.tolist())) != self.sets:  # the runner watches for a new object
            self.sets, self.confident = names, read_only(confident)

    def _best_actions(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(S,) the largest of (m,) scores in each state, 0 if terminal, and its action."""
        grid = np.full(self.available.shape, -1.0)
        grid[self.available] = scores
        return np.maximum(grid.max(axis=1), 0), grid.argmax(axis=1)

    def _exploit(self, state: int, welfare: Welfare) -> Exploit:
        # A user's own welfare might change between calls, so only ours are remembered.
        fixed = isinstance(welfare, PowerMean | Gini | Shifted)
        if fixed and (answer := self._answers.get((state, welfare))):
            return answer
        best = plan(self.model, welfare, start=state)
        if best.upper_bound - best.welfare > self._slack:
            raise SolverFailed("The plan is less accurate than the guarantee allows for.")
        answer = Exploit(best.policy, self.guaranteed)
        if (
            fixed
            and len(self._answers) * self.available.size < 10_000_000
            and len(self._answers) < 1000
        ):
            self._answers[state, welfare] = answer
        return answer

    def _check_welfare(self, welfare: Welfare) -> None:
        check_concave(welfare)
        slope = welfare.lipschitz(self.n_agents, self.value_max)
        if slope <= self.lipschitz * (1 + 1e-12):
            self._checked = welfare
            return
        if slope < np.inf:
            raise ValueError(
                f"{welfare!r} has Lipschitz constant {slope:.6g}, outside this learner's class. "
                f"Build the learner with lipschitz={np.ceil(slope * 1000) / 1000:g}."
            )
        advice = "Give it a `lipschitz` method."
        if isinstance(welfare, PowerMean):
            shifted = Shifted(welfare, self.reward_max)
            needed = np.ceil(shifted.lipschitz(self.n_agents, self.value_max) * 1000) / 1000
            form = f"Shifted({welfare!r}, {shifted.shift:g})"
            advice = f"Use the shifted form, {form}, with lipschitz={needed:g}."
        raise ValueError(
            f"{welfare!r} is not Lipschitz, so no accuracy is known to be enough. {advice}"
        )

    def _no_such_state(self, state: Any) -> ValueError:
        return ValueError(
            f"States are numbered from 0 to {self.n_states - 1}, not {state!r}. When an episode "
            "ends, the next state is one with no action in `available`."
        )

    def __repr__(self) -> str:
        promise = f"explores at most {self.budget:.3g} steps" if self.guaranteed else "no guarantee"
        sure = f"confident in {self.confident.sum()} of {self.n_states} states"
        return f"{type(self).__name__}: {sure}; {promise}"

    @property
    @abstractmethod
    def budget(self) -> float:
        """With probability 1 - `delta`, the learner explores for at most this many steps."""
