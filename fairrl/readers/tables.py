"""Models from tables of moves and from logs of steps, and back to a table."""

from __future__ import annotations

import difflib
import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from fairrl.inputs import SUM_TOLERANCE, Names
from fairrl.mdp import MDP
from fairrl.results import Result, frame

if TYPE_CHECKING:
    import pandas as pd

MOST_ENTRIES = 200_000_000  # agents times states times actions


def _listed(given: Any) -> list:
    return list(given) if np.iterable(given) and not isinstance(given, str) else [given]


class _Rows:
    """A table's rows as numbers: `pair` (s*A + a) and `after` for each, and (n, rows) `paid`."""

    def __init__(self, table: Any, rewards: Any, terminal: Any, optional: tuple[str, ...]) -> None:
        from fairrl.readers.cells import Sheet, clean_name, name_key  # pandas is slow to import

        self.agents, self.key = _listed(rewards), name_key
        if not self.agents:
            raise ValueError("List at least one reward column in `rewards`.")
        self.sheet = sheet = Sheet(table, self.agents, optional)
        self.paid = np.array([sheet.numbers(agent) for agent in self.agents])
        ends = {name_key(name): clean_name(name) for name in _listed(terminal)}

        def number(column: str, known: dict[str, tuple[int, Hashable]]) -> np.ndarray:
            codes, names = sheet.columns[column].factorize()
            return np.array([enrol(name, known) for name in names.tolist()])[codes]

        def enrol(name: Any, known: dict[str, tuple[int, Hashable]]) -> int:
            return known.setdefault(name_key(name), (len(known), clean_name(name)))[0]

        # Categories, which `to_table` writes, fix the order and keep what no row mentions.
        states: dict[str, tuple[int, Hashable]] = {}
        actions: dict[str, tuple[int, Hashable]] = {}
        for column, known in (("state", states), ("action", actions)):
            if getattr((cells := sheet.columns[column]).dtype, "ordered", False):
                present = set(cells.unique())
                for name in cells.cat.categories:
                    if column == "action" or name in present or name_key(name) in ends:
                        enrol(name, known)
        self.state, action = number("state", states), number("action", actions)
        last = [enrol(name, states) for name in ends.values()]
        declared = Names(name for _, name in states.values())
        self.after = number("next_state", states)
        self.states, self.actions = declared, Names(name for _, name in actions.values())
        self._positions = states
        self.pair = self.state * len(actions) + action

        for k in np.flatnonzero(self.after >= len(declared))[:1]:
            name = clean_name(sheet.columns["next_state"].iloc[k])
            raise ValueError(
                f"The next state {name!r} in {sheet.row(k)} has no rows of its own. "
                f"{declared.suggest(name)} If the process ends there, list it in `terminal`."
            )
        for k in np.flatnonzero(np.isin(self.state, last))[:1]:
            raise ValueError(
                f"State {declared[self.state[k]]!r} is listed in `terminal`, but {sheet.row(k)} "
                "gives it an action. Remove one or the other."
            )
        if len(self.agents) * len(states) * len(actions) > MOST_ENTRIES:
            raise ValueError(
                f"{len(states):,} states and {len(actions):,} action names are too many together. "
                "Let different states share their action names."
            )
        self.size = len(states) * len(actions)

    def _named(self, state: Any) -> Any:
        known = isinstance(state, Hashable) and self._positions.get(self.key(state))
        return known[1] if known else state

    def model(self, chances: np.ndarray, discount: Any, start: Any) -> MDP:
        """The model in which each row happens with its chance."""
        shape = len(self.states), len(self.actions)
        totals = np.bincount(self.pair, chances, self.size)
        share = chances / totals[self.pair]
        if hasattr(start, "items"):
            start = {self._named(state): chance for state, chance in start.items()}
        return MDP.from_arrays(
            sparse.csr_array((share, (self.pair, self.after)), shape=(self.size, shape[0])),
            [np.bincount(self.pair, share * paid, self.size).reshape(shape) for paid in self.paid],
            discount=discount,
            start=self._named(start),
            available=(totals > 0).reshape(shape),
            states=self.states,
            actions=self.actions,
            agents=self.agents,
        )

    def check_spelling(self, mdp: MDP, start: Any) -> None:
        """Refuse a name that looks like a slip for another, and would silently split it in two."""
        folded: dict[str, int] = {}
        for a, name in enumerate(self.actions):
            b = folded.setdefault(" ".join(str(name).casefold().split()), a)
            if (
                b != a
                and len(str(name)) > 1
                and not (mdp.available[:, a] & mdp.available[:, b]).any()
            ):
                raise ValueError(
                    f"The actions {self.actions[b]!r} and {name!r} differ only in letter case or "
                    "spacing. Spell them alike, or give them different names."
                )
        entered = mdp.terminal | (mdp.start > 0) | isinstance(start, np.ndarray | list)
        entered[self.after] = True
        entered[
            [mdp.states.position(self._named(s), "state") for s in getattr(start, "keys", list)()]
        ] = True
        suspects = [s for s in np.flatnonzero(~entered)[:100] if isinstance(self.states[s], str)]
        if not suspects:
            return
        # Names with other numbers in them are other states.
        alike: dict[tuple, dict[str, int]] = {}
        for t in np.flatnonzero(entered).tolist():
            text = str(self.states[t])
            alike.setdefault(tuple(re.findall(r"\d+", text)), {})[text.casefold()] = t
        for s in suspects:
            name = self.states[s]
            others = dict(list(alike.get(tuple(re.findall(r"\d+", name)), {}).items())[:1000])
            for near in difflib.get_close_matches(name.casefold(), others, n=1, cutoff=0.75):
                if not (mdp.available[s] & mdp.available[others[near]]).any():
                    row = self.sheet.row((self.state == s).argmax())
                    raise ValueError(
                        f"Nothing leads to the state {name!r} of {row}. "
                        f"Did you mean {self.states[others[near]]!r}? If it is a state of its own, "
                        "give it probability 0 in `start`."
                    )


def from_table(table: Any, rewards: Any, discount: Any, start: Any, terminal: Any) -> MDP:
    """See `MDP.from_table`."""
    rows = _Rows(table, rewards, terminal, optional=("probability",))
    sheet, given = rows.sheet, "probability" in rows.sheet.columns
    chances = sheet.numbers("probability") if given else np.ones(len(rows.pair))
    for k in np.flatnonzero((chances < 0) | (chances > 1 + SUM_TOLERANCE))[:1]:
        hint = " Write a percentage as 0.25 or as 25%." * bool(chances[k] > 1)
        raise ValueError(
            f"The probability in {sheet.row(k)} is {chances[k]:g}, not from 0 to 1.{hint}"
        )

    move = rows.pair * len(rows.states) + rows.after
    order = np.argsort(move, kind="stable")
    for k in np.flatnonzero(np.diff(move[order]) == 0)[:1]:
        raise ValueError(
            f"The move in {sheet.row(order[k])} is repeated in {sheet.row(order[k + 1])}. Remove "
            "one, or merge them. If the table is a log of steps, use `fairrl.estimate`."
        )
    totals = np.bincount(rows.pair, chances)[rows.pair]
    for k in np.flatnonzero(np.abs(totals - 1) > SUM_TOLERANCE)[:1]:
        if given:
            hint = (
                "Look for a missing row, a mistyped state or action, or rounding (1/3 is allowed)."
            )
            problem = f"have probabilities that sum to {totals[k]:.6g}, not 1. {hint}"
        else:
            near = sheet.near("probability")
            hint = f" Is {near!r} meant to be it?" if near is not None else ""
            problem = f"have {totals[k]:g} next states, but there is no 'probability' column.{hint}"
        raise ValueError(f"The state and action of {sheet.row(k)} {problem}")
    mdp = rows.model(chances, discount, start)
    rows.check_spelling(mdp, start)
    return mdp


def to_table(mdp: MDP) -> pd.DataFrame:
    """See `MDP.to_table`."""
    import pandas as pd

    def named(codes: np.ndarray, names: Names) -> pd.Categorical:
        return pd.Categorical.from_codes(codes, frame(None, names).index, ordered=True)

    moves = mdp.moves.tocoo()
    table = pd.DataFrame(
        {
            "state": named(mdp.pair_state[moves.row], mdp.states),
            "action": named(mdp.pair_action[moves.row], mdp.actions),
            "next_state": named(moves.col, mdp.states),
            "probability": moves.data,
        }
    )
    for agent in set(mdp.agents) & set(table.columns):
        raise ValueError(f"An agent is named {agent!r}, like a column. Rename it with `replace`.")
    return pd.concat([table, frame(mdp.R.T[moves.row], columns=mdp.agents)], axis=1)


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Result):
    """A model that was estimated from a log.

    Attributes:
        mdp: The observed frequencies and mean rewards. A pair that was never seen is unavailable.
        counts: (S, A) how often each pair was seen.

    >>> log = pd.DataFrame({"state": 0, "action": "wait", "next_state": 0, "Ann": [1, 2]})
    >>> fr.estimate(log, rewards="Ann", discount=0.5, start=0).mdp.rewards
    array([[[1.5]]])
    """

    mdp: MDP
    counts: np.ndarray

    def title(self) -> str:
        fewest = self.counts[self.mdp.available].min()
        return f"Estimate from {self.counts.sum():,} steps (fewest of any pair seen: {fewest:,})"

    def to_frame(self) -> pd.DataFrame:
        """The counts: a row for each non-terminal state, and a column for each action."""
        return frame(self.counts, self.mdp.states, self.mdp.actions)[~self.mdp.terminal]


def estimate(
    log: pd.DataFrame, *, rewards: Any, discount: Any, start: Any, terminal: Any = ()
) -> Estimate:
    """Estimate a model from a log with a row for each step. The arguments are `MDP.from_table`'s.

    >>> steps = [("in", "try", "in", 0), ("in", "try", "out", 1)]
    >>> log = pd.DataFrame(steps, columns=["state", "action", "next_state", "Ann"])
    >>> estimate(log, rewards="Ann", discount=1, start="in", terminal="out").counts[0]
    array([2])
    """
    rows = _Rows(log, rewards, terminal, optional=())
    mdp = rows.model(np.ones(len(rows.pair)), discount, start)
    rows.check_spelling(mdp, start)
    return Estimate(mdp, np.bincount(rows.pair, minlength=rows.size).reshape(mdp.available.shape))
