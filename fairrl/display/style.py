"""One look for every figure."""

from typing import Any

import matplotlib as mpl
from cycler import cycler

# From the colour-blind-safe palette of Okabe and Ito. These are kept for agents alone.
AGENT_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
INK, GREY, PALE, ACCENT = "#222222", "#767676", "#E8E8E8", "#762A83"


def agent_colour(i: int) -> str:
    """The colour of agent i, the same in every figure.

    >>> agent_colour(0)
    '#0072B2'
    """
    return AGENT_COLOURS[i % len(AGENT_COLOURS)]


def as_text(name: Any) -> str:
    r"""A name in the form that Matplotlib prints as it was typed, and not as mathematics.

    >>> print(as_text("$x_1$"))
    \$x_1\$
    """
    return str(name).replace("$", r"\$")


def use_style() -> None:
    """Set Matplotlib's defaults to the book's.

    >>> use_style()
    """
    lines = cycler(color=[INK, ACCENT, GREY, "#8C510A"], linestyle=["-", "--", "-.", ":"])
    mpl.rcParams.update(
        {
            "axes.prop_cycle": lines,
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlesize": 11,
            "figure.constrained_layout.use": True,
            "figure.figsize": (6, 3.2),
            "font.size": 10.5,
            "legend.fontsize": 10,
            "legend.frameon": False,
            "lines.linewidth": 1.8,
        }
    )
    if "inline" in mpl.get_backend():
        from matplotlib_inline.backend_inline import set_matplotlib_formats

        set_matplotlib_formats("svg")
