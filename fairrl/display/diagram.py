"""Draw a small model as a graph. Points are complex numbers, and one unit is about an inch."""

import textwrap
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.offsetbox import AnnotationBbox, HPacker, TextArea, VPacker
from matplotlib.patches import Circle, FancyArrowPatch, Rectangle
from matplotlib.path import Path

from fairrl.display.style import GREY, INK, PALE, agent_colour, as_text
from fairrl.mdp import MDP
from fairrl.policies import read_policy

RADIUS = 0.34
MOST_ARROWS = 60


def draw_mdp(
    mdp: MDP,
    policy: Any = None,
    *,
    numbers: Any = None,
    positions: Mapping[Hashable, tuple[float, float]] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw states as circles, terminal states as squares, and actions as labelled arrows.

    Args:
        mdp: A model with at most 60 arrows.
        policy: Its actions are drawn in bold.
        numbers: (n, S, A) or (S, A), written on the arrows in the agents' colours. By default the
            rewards.
        positions: Where each state goes, in inches. By default on a circle.
        ax: Where to draw. By default in a new figure of the right size.

    >>> draw_mdp(*fr.examples.figure_2()).texts[0].get_text()
    's_x'
    """
    if max(mdp.moves.nnz, mdp.n_states) > MOST_ARROWS:
        raise ValueError(
            f"A diagram holds at most {MOST_ARROWS} arrows or states, and this model has "
            f"{mdp.moves.nnz} and {mdp.n_states}. `mdp.to_frame()` gives it as a table."
        )
    at = _places(mdp, positions)
    chances = np.zeros(mdp.n_pairs) if policy is None else read_policy(mdp, policy)
    shown = np.atleast_2d(mdp.R if numbers is None else mdp.to_pairs(numbers))
    fresh, ax = ax is None, ax or plt.subplots()[1]
    for s, centre in enumerate(at):
        _draw_state(ax, mdp, s, centre)
    extent = [centre + 0.42 * corner for centre in at for corner in (1 + 1j, -1 - 1j)]
    for pair, after, curve, spot in _arrows(mdp, at):
        ink, width = (INK, 1 + 1.6 * chances[pair]) if chances[pair] > 1e-9 else (GREY, 0.9)
        path = Path(np.column_stack([curve.real, curve.imag]))
        look: dict = {"color": ink, "lw": width, "mutation_scale": 13, "capstyle": "butt"}
        ax.add_artist(FancyArrowPatch(path=path, arrowstyle="-|>", **look))
        row = mdp.moves[[pair]].toarray()[0]
        name = as_text(mdp.actions[mdp.pair_action[pair]])
        name += f" ({row[after]:.0%})" if row[after] < 1 else ""
        # A random action has several arrows. Its numbers go on the likeliest.
        _draw_label(ax, spot, name, ink, shown[:, pair] if after == row.argmax() else [])
        extent += [spot + 0.5 + 0.24j, spot - 0.5 - 0.24j]
    x, y = np.real(extent), np.imag(extent)
    ax.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()), aspect="equal")
    ax.set_axis_off()
    if len(shown) > 1:
        keys = [Line2D([], [], color=agent_colour(i), marker="s", ls="") for i in range(len(shown))]
        below: dict = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 0}
        ax.legend(keys, map(as_text, mdp.agents), ncols=4, handletextpad=0, **below)
    if fresh:
        plt.gcf().set_size_inches(np.ptp(x) + 0.2, np.ptp(y) + 0.6)
    return ax


def _places(mdp: MDP, positions: Mapping | None) -> np.ndarray:
    """(S,) the centres of the states."""
    S = mdp.n_states
    if positions is None:
        return -1.2 / np.sin(np.pi / max(S, 2)) * np.exp(-2j * np.pi * np.arange(S) / S)
    for name in mdp.states:
        if name not in positions:
            raise ValueError(f"`positions` has no place for state {name!r}.")
    return np.array([complex(*positions[name]) for name in mdp.states])


def _arrows(mdp: MDP, at: np.ndarray) -> Iterator[tuple[int, int, np.ndarray, complex]]:
    """Each arrow's pair, next state, points, and the spot for its label."""
    between = defaultdict(list)
    for pair, after in zip(*mdp.moves.nonzero()):
        between[tuple(sorted((mdp.pair_state[pair], after)))].append((pair, after))
    t = np.linspace(0, 1, 61)
    leaving: dict[int, list[complex]] = defaultdict(list)
    for (u, v), arrows in sorted(between.items(), key=lambda item: item[0][0] == item[0][1]):
        for k, (pair, after) in enumerate(arrows):
            if u == v:  # loops come last, and take the room that is left
                out = _free_directions(leaving[u], len(arrows))[k]
                curve = at[u] + out * (0.48 - 0.26 * np.exp(2j * np.pi * t))
                spot = at[u] + out * 0.76 + 0.5 * out.real + 0.24j * out.imag
            else:  # arrows between two states bow apart, far enough for their labels
                across = 1j * (at[v] - at[u]) / abs(at[v] - at[u])
                bow = across * (k - (len(arrows) - 1) / 2) * (0.6 + 0.4 * abs(across.real))
                curve = at[u] + (at[v] - at[u]) * t + 4 * t * (1 - t) * bow
                leaving[u].append(curve[15] - at[u])
                leaving[v].append(curve[45] - at[v])
                curve, spot = curve if after == v else curve[::-1], curve[30]
            clear = np.minimum(abs(curve - at[u]), abs(curve - at[v])) > RADIUS + 0.03
            yield pair, after, curve[clear], spot


def _free_directions(taken: list[complex], count: int) -> np.ndarray:
    """Where `count` loops point: spread over the widest gaps between a state's other arrows."""
    if not taken:
        return -np.exp(-1j * np.pi * np.linspace(0, 2 - 2 / count if count > 3 else 1, count))
    angles = np.sort(np.angle(taken))
    gaps, loops = np.diff(angles, append=angles[0] + 2 * np.pi), np.zeros(len(angles), dtype=int)
    for _ in range(count):
        loops[(gaps.round(6) / (loops + 1)).argmax()] += 1
    spread = [
        a + gap * (k - j) / (k + 1) for a, gap, k in zip(angles, gaps, loops) for j in range(k)
    ]
    return np.exp(1j * np.array(spread))


def _draw_state(ax: Axes, mdp: MDP, s: int, centre: complex) -> None:
    x, y, start = centre.real, centre.imag, mdp.start[s]
    if mdp.terminal[s]:
        ax.add_artist(Rectangle((x - 0.27, y - 0.27), 0.54, 0.54, fc=PALE, ec=INK))
    else:
        ax.add_artist(Circle((x, y), RADIUS, fc="white", ec=INK))
    name = textwrap.fill(str(mdp.states[s]), 8, break_long_words=False)
    size = min(10.5, 66 / max(len(line) for line in name.split("\n") + ["-"]))
    size = min(size, 8.5) if "\n" in name else size
    ax.text(
        x,
        y + 0.07 * (start > 0),
        as_text(name),
        size=size,
        ha="center",
        va="center",
        linespacing=0.9,
    )
    if start > 0:
        note = "start" if start == 1 else f"{start:.0%}"
        ax.text(x, y - 0.19, note, size=8, color=GREY, ha="center", va="center")


def _draw_label(ax: Axes, spot: complex, name: str, ink: str, numbers: Any) -> None:
    """The action's name above its numbers, on a white ground that hides the arrow."""
    texts = [f"{round(x, 2) + 0:g}" if abs(x) >= 0.1 else f"{x + 0:.2g}" for x in numbers]
    row: list = [
        TextArea(
            text.replace("-", "−"),
            textprops={"color": agent_colour(i), "weight": "bold", "size": 9.5},
        )
        for i, text in enumerate(texts)
    ]
    lines: list = [TextArea(name, textprops={"color": ink, "size": 10})]
    lines += [HPacker(children=row, sep=6, pad=0)] if row else []
    ground = {"fc": "white", "ec": "none"}
    box = VPacker(children=lines, sep=1, pad=0, align="center")
    ax.add_artist(AnnotationBbox(box, (spot.real, spot.imag), pad=0.15, bboxprops=ground))
