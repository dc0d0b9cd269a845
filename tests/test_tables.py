import io

import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given

import fairrl as fr

CLEAN = """state,action,next_state,probability,Ann,Zoë
home,walk,park,0.75,1.5,-2
home,walk,home,0.25,0.5,0
home,rest,home,1,0,1
park,walk,end,1,3,1200
"""
NUMBERED = "state,action,next_state,Ann,Zoë\n2,0,1,1,0\n1,0,9,0,1\n1,1,2,0,2\n"


def read(text, csv=None, **options):
    defaults = dict(rewards=["Ann", "Zoë"], discount=0.9, start="home", terminal=["end"])
    return fr.MDP.from_table(pd.read_csv(io.StringIO(text), **(csv or {})), **(defaults | options))


def assert_same(one, other):
    assert (one.states, one.actions, one.agents) == (other.states, other.actions, other.agents)
    assert np.array_equal(one.available, other.available) and np.allclose(one.start, other.start)
    assert np.allclose(one.rewards, other.rewards, rtol=1e-14, atol=0)
    assert np.allclose(oracles.dense(one), oracles.dense(other), rtol=1e-14, atol=0)


def test_rewards_may_depend_on_the_next_state():
    mdp = read(CLEAN)
    assert mdp.states == ("home", "park", "end") and mdp.terminal_states == ("end",)
    assert mdp.to_frame().loc[("home", "walk")].tolist() == [1.25, -1.5]
    assert fr.evaluate(mdp, {"home": "walk"})[0] == pytest.approx(
        (1.25 + 0.9 * 0.75 * 3) / (1 - 0.9 * 0.25)
    )


@pytest.mark.parametrize(
    ("text", "csv"),
    [
        (
            CLEAN.replace(
                "state,action,next_state,probability,Ann",
                " State ,ACTION,Next State,Probability,ann",
            ),
            {},
        ),
        (CLEAN.replace(",", " , "), {}),
        (CLEAN.replace("\npark", "\n,,,,,\n , , , , ,\n\xa0park") + ",,,,,\n", {}),
        (CLEAN.replace("\n", ",note\n"), {}),
        (CLEAN.replace("\n", ",\r\n"), {}),
        (CLEAN.replace("0.75", "75%").replace("0.25", "1/4").replace("-2", "−2"), {}),
        (CLEAN.replace("ë", "e\u0308"), {}),
        (CLEAN.replace(",", ";").replace(".", ","), dict(sep=";", decimal=",")),
        (CLEAN, dict(index_col=[0, 1])),
        (CLEAN, dict(dtype=str)),
        (CLEAN, dict(dtype="category")),
        (CLEAN + ",,,,,\n", dict(dtype_backend="numpy_nullable")),
        (CLEAN + ",,,,,\n", dict(keep_default_na=False)),
    ],
)
def test_forms_that_make_no_difference(text, csv):
    assert_same(read(text, csv), read(CLEAN))


@pytest.mark.parametrize("extra", ["", ",,,,\n", " , , , ,\n"])
@pytest.mark.parametrize("end", [9, "done"])
def test_numbered_states_survive_pandas_guessing_their_type(extra, end):
    mdp = read(NUMBERED.replace("9", str(end)) + extra, start=2, terminal=[end])
    assert fr.evaluate(mdp, {2: 0, 1: 0}) == pytest.approx([1, 0.9])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(",", ";"), "sep=';'"),
        (CLEAN.replace(",", "\t"), r"sep='\\t'"),
        (CLEAN.replace("1.5", '"1,5"'), r"'Ann' cell of row 0 \(home, walk, park\).*decimal=','"),
        (CLEAN.replace("1200", '"1,200"'), "row 3.*thousands=','"),
        (CLEAN.replace("1200", "$12"), "row 3.*currency"),
        ("My model,,,,,\n" + CLEAN, "1 row.*title.*skiprows"),
        ("My model\n" + CLEAN, "title"),
        (CLEAN.replace("0.5,0", ",0"), "'Ann' cell of row 1 .* is empty"),
        (CLEAN.replace("home,rest", ",rest"), "'state' cell of row 2.*merged"),
        (CLEAN.replace("rest", "None"), "keep_default_na"),
        (CLEAN.replace(",end", ","), "terminal"),
        (CLEAN + "Total,,,,5,1199\n", "row 4.*total"),
        (CLEAN + CLEAN, "header is repeated"),
        (CLEAN + "home,rest,home,1,0,1\n", "row 2 .* repeated in row 4"),
        (CLEAN.replace("walk,park", "walk,prak"), "'prak' in row 0.*Did you mean 'park'.*terminal"),
        (CLEAN.replace("home,rest", "hmoe,rest"), "'hmoe' of row 2.*Did you mean 'home'"),
        (CLEAN.replace("home,rest", "Home,rest"), "Did you mean 'home'"),
        (CLEAN.replace("park,walk", "park,Walk"), "'walk' and 'Walk'"),
        (CLEAN.replace("0.25", "0.2"), "row 0.*sum to 0.95"),
        (CLEAN.replace("0.75", "75"), "percentage"),
        (CLEAN.replace("probability", "prob"), "no 'probability' column. Is 'prob'"),
        (CLEAN.replace("Ann", "Anne"), "no column 'Ann'. Did you mean 'Anne'"),
        (CLEAN.replace("Zoë\n", "Zoë,Ann\n"), "More than one column is headed 'Ann'"),
        (CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1), "index_col=False"),
        (CLEAN + "end,walk,end,1,0,0\n", "'end' is listed in `terminal`, but row 4"),
        (CLEAN.splitlines()[0], "no rows"),
    ],
)
def test_each_refusal_names_its_cause(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_a_state_that_nothing_leads_to_can_be_declared():
    mdp = read(CLEAN.replace("home,rest", "homes,rest"), start={"home": 1, "homes": 0})
    assert "homes" in mdp.states


@given(oracles.small_models())
def test_a_model_converts_to_a_table_and_back(mdp):
    for model in (mdp, fr.examples.hillside(2), fr.examples.lathe()):
        rest = dict(discount=model.discount, start=model.start, terminal=model.terminal_states)
        assert_same(fr.MDP.from_table(model.to_table(), rewards=model.agents, **rest), model)


def test_a_log_gives_frequencies_and_invents_nothing():
    steps = [("a", "go", "b", 1)] * 3 + [("a", "go", "a", 5), ("b", "stop", "end", 0)]
    log = pd.DataFrame(steps, columns=["state", "action", "next_state", "pay"])
    found = fr.estimate(log, rewards="pay", discount=1, start="a", terminal="end")
    assert found.to_frame().to_dict("index") == {
        "a": {"go": 4, "stop": 0},
        "b": {"go": 0, "stop": 1},
    }
    assert np.array_equal(found.mdp.available, found.counts > 0)
    assert oracles.dense(found.mdp)[0, 0].tolist() == [0.25, 0.75, 0] and found.mdp.R[0, 0] == 2
    with pytest.raises(ValueError, match="'b' in row 0.*no rows"):
        fr.estimate(log[:4], rewards="pay", discount=0.9, start="a")
