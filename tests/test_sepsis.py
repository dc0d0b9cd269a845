import numpy as np
import pytest
from scipy.optimize import linprog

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
    least = linprog(-ward.R[3], A_eq=ward.bellman_matrix(1).T, b_eq=ward.z).fun
    assert (least, -fr.best_response(ward, "budget").value) == pytest.approx((4.23408, 4.23408))
    for welfare, expected in [
        (Utilitarian(shares), [0.8769, 0.8413, 0.8018, 0.8414]),
        (Egalitarian(), [0.8311] * 4),
    ]:
        values = fr.plan(ward, welfare, beneficiaries=GROUPS, floors={"budget": -5}).values
        assert [*values[:3], shares @ values[:3]] == pytest.approx(expected, abs=2e-4)
        assert np.isclose(values[3], -5)
    with pytest.raises(fr.Infeasible, match="at most -4.23"):
        fr.plan(ward, Egalitarian(), beneficiaries=GROUPS, floors={"budget": -4})
