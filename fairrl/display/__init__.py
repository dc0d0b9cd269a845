"""Plots and the explorer. `import fairrl` does not load them."""

from fairrl.display.diagram import draw_mdp
from fairrl.display.explorer import Dropdown, Slider, explore
from fairrl.display.plots import draw_bars, draw_envy
from fairrl.display.style import ACCENT, GREY, INK, PALE, agent_colour, as_text, use_style

__all__ = [
    "ACCENT",
    "Dropdown",
    "GREY",
    "INK",
    "PALE",
    "Slider",
    "agent_colour",
    "as_text",
    "draw_bars",
    "draw_envy",
    "draw_mdp",
    "explore",
    "use_style",
]
