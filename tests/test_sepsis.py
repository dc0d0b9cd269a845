import numpy as np
import pytest

import fairrl as fr
from fairrl.welfare import Egalitarian, Utilitarian

GROUPS = ["mild", "moderate", "severe"]


@pytest.fixture(scope="module")
def sepsis():
    return fr.examples.icu_sepsis()


def test_the_published_figures(sepsis):
    mdp = sepsis.mdp
    assert (len(mdp.z), mdp.n_actions) == (713, 25)
    found = [
        fr.best_response(mdp).value,
        *fr.evaluate(mdp, sepsis.clinicians),
        *fr.evaluate(mdp, mdp.available / 25),
    ]
    assert found == pytest.approx([0.875142, 0.781845, 0.780071], abs=1e-6)


def test_a_budget_of_five(sepsis):
    ward = sepsis.by_severity()
    shares = ward.start.reshape(3, -1).sum(axis=1)
    assert shares == pytest.approx([0.193, 0.634, 0.173], abs=5e-4)

    def plan(welfare, **floors):
        return fr.plan(ward, welfare, beneficiaries=GROUPS, floors={"budget": -5} | floors)

    assert plan(Egalitarian()).values == pytest.approx([0.8311, 0.8311, 0.8311, -5], abs=1e-4)
    # The occupancy program gives 0.8413542 in HiGHS, too slowly to repeat here. Its optimum is not
    # unique, since the last treatments do equal good in any group. This split is one of them.
    assert plan(Utilitarian(shares)).welfare == pytest.approx(0.8413542)
    split = plan(Utilitarian(shares), mild=0.8768, moderate=0.8412, severe=0.8017)
    assert split.values == pytest.approx([0.8769, 0.8413, 0.8018, -5], abs=2e-4)
    assert split.welfare == pytest.approx(0.8413542, abs=1e-5)


def test_the_least_budget(sepsis):
    ward, cost = sepsis.by_severity(), np.where(sepsis.admissible, np.arange(25) > 0, np.inf)
    moves, steps = sepsis.mdp.transitions, np.zeros(716)
    for _ in range(500):  # plain value iteration
        steps[:713] = (cost + (moves @ steps).reshape(716, 25))[:713].min(axis=1)
    least = -fr.best_response(ward, "budget").value
    assert (least, sepsis.mdp.start @ steps) == pytest.approx((4.23408, 4.23408))
    with pytest.raises(fr.Infeasible, match="at most -4.23408"):
        fr.plan(ward, Egalitarian(), beneficiaries=GROUPS, floors={"budget": -4})
