"""Learning without mistakes: the KWIK-AF game of Cousins et al. (2024), and two learners."""

from fairrl.learning.certified import CertifiedE4
from fairrl.learning.e4 import E4, Constants
from fairrl.learning.environments import Outcome, environment_outline, explore_environment
from fairrl.learning.game import Trace, play
from fairrl.learning.learner import Exploit, Explore, Learner, outline
from fairrl.learning.online import PacMDP, episodic_regret
from fairrl.learning.world import Simulator, hostile_adversary, random_adversary, standard_welfares

__all__ = [
    "CertifiedE4",
    "Constants",
    "E4",
    "Exploit",
    "Explore",
    "Learner",
    "Outcome",
    "PacMDP",
    "Simulator",
    "Trace",
    "environment_outline",
    "episodic_regret",
    "explore_environment",
    "hostile_adversary",
    "outline",
    "play",
    "random_adversary",
    "standard_welfares",
]
