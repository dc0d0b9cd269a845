"""Envy-free policy teaching (Gan, Majumdar, Radanovic and Singla, 2022)."""

from fairrl.teaching.auditing import Audit, Scheme, audit
from fairrl.teaching.cheapest import teach
from fairrl.teaching.closed_forms import bonus_scheme, bounding_scheme, penalty_scheme, price_bound
from fairrl.teaching.lesson import deficits
from fairrl.teaching.literal import literal_program
from fairrl.teaching.price import Price, price_of_fairness

__all__ = [
    "Audit",
    "Price",
    "Scheme",
    "audit",
    "bonus_scheme",
    "bounding_scheme",
    "deficits",
    "literal_program",
    "penalty_scheme",
    "price_bound",
    "price_of_fairness",
    "teach",
]
