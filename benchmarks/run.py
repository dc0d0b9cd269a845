"""Print the tables of book/limits.md. Run through `make bench`, which sets one thread."""

import argparse
import secrets
import subprocess
import sys

import gymnasium
import matplotlib.pyplot as plt
import numpy as np
from measure import literal, measure
from quantecon.markov import DiscreteDP

import fairrl as fr
from fairrl.display import draw_bars, draw_envy, explorer
from fairrl.learning import E4, CertifiedE4, outline, play
from fairrl.welfare import Egalitarian, Gini, Nash

MIXED = np.linspace(0.8, 0.95, 5)
WELFARES = {"egalitarian": Egalitarian(), "Nash": Nash()}


def arrays(family, states, agents, discount):
    """A function that makes a user's raw input: arrays, and a target."""

    def make():
        options = {"discount": discount, "seed": ARGS.seed}
        if family == "grid":
            mdp = fr.examples.random_grid(round(states**0.5), agents, **options)
        else:
            mdp = fr.examples.random_mdp(states, 4, agents, **options)
        return (
            mdp.transitions,
            mdp.rewards,
            discount,
            mdp.start,
            fr.examples.random_target(mdp, ARGS.seed),
        )

    return make


def model(raw):
    return fr.MDP.from_arrays(raw[0], raw[1], discount=raw[2], start=raw[3])


def planner(welfare, **options):
    return lambda raw: fr.plan(model(raw), welfare, **options).welfare


def teacher(**options):
    return lambda raw: fr.teach(model(raw), raw[4], margin=0.1, **options).cost


def row(*cells):
    print(
        "|",
        " | ".join(f"{x:.3g}" if isinstance(x, float) else str(x) for x in cells),
        "|",
        flush=True,
    )


def header(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def race(labels, make, ours, program):
    run = measure(make, ours)
    other, solver = literal(make, program, run.answer, ARGS.cap)
    ratio = other.seconds / run.seconds
    shown = f"{ratio:,.1f}" if ratio < 100 else f"{ratio:,.0f}"
    row(*labels, run.seconds, f"{other.seconds:.3g} ({solver})", "≥ " * other.stopped + shown)
    return ratio


def scalar_solve(raw):
    states, actions = np.divmod(np.arange(raw[0].shape[0]), 4)
    problem = DiscreteDP(raw[1][0].ravel().copy(), raw[0].copy(), raw[2], states, actions)
    return problem.solve("mpi", epsilon=1e-6 / (1 - raw[2])).v.mean()


def planning():
    header("Model", "Welfare", "fairrl (s)", "Literal (s)", "Speed-up")
    for family, states in [("random", 25), ("random", 3000), ("grid", 10_000)]:
        for name, welfare in WELFARES.items():
            race(
                [f"{family}, {states:,}", name],
                arrays(family, states, 4, 0.95),
                planner(welfare),
                lambda raw, welfare=welfare: fr.planning.literal_program(model(raw), welfare),
            )
    header("Model", "Welfare", "fairrl (s)", "Peak (MB)", "In scalar solves")
    for states in (100_000, 1_000_000):
        make = arrays("random", states, 4, 0.95)
        unit = measure(make, scalar_solve).seconds
        for name, welfare in WELFARES.items():
            run = measure(make, planner(welfare))
            row(f"random, {states:,}", name, run.seconds, round(run.megabytes), run.seconds / unit)


def race_teaching(name, family, states, discount, **options):
    return race(
        [name, f"{family}, {states:,}", "mixed" if discount is MIXED else discount],
        arrays(family, states, 5, discount),
        teacher(**options),
        lambda raw: fr.teaching.literal_program(model(raw), raw[4], margin=0.1, **options),
    )


def teaching():
    header("Fairness", "Model", "Discount", "fairrl (s)", "Literal (s)", "Speed-up")
    sizes = {None: (1000, 2500), "wef": (500, 625), "sef": (1000, 1600), "ef": (300, 400)}
    ratios = [
        race_teaching((fairness or "none").upper(), family, states, discount, fairness=fairness)
        for fairness in sizes
        for family, states in zip(("random", "grid"), sizes[fairness])
        for discount in (0.9, MIXED)
    ]
    print(f"\nGeometric mean {np.exp(np.log(ratios).mean()):.1f}, least {min(ratios):.1f}")


def awkward():
    header("Fairness", "Model", "Discount", "fairrl (s)", "Literal (s)", "Speed-up")
    for fairness in (None, "wef", "sef", "ef"):
        race_teaching((fairness or "none").upper(), "random", 5, MIXED, fairness=fairness)
    for fairness, family, states, discount in [
        (None, "random", 1000, MIXED),
        ("wef", "random", 500, 0.9),
        ("sef", "grid", 1600, 0.9),
        ("ef", "random", 300, 0.9),
        ("ef", "grid", 400, MIXED),
    ]:
        name = (fairness or "none").upper() + ", bonuses only"
        race_teaching(name, family, states, discount, fairness=fairness, nonnegative=True)
    race_teaching("WEF", "grid", 625, 0.999, fairness="wef")
    race_teaching("EF", "random", 300, 0.999, fairness="ef")


def audit(raw):
    return fr.audit(model(raw), raw[4], raw[1] / 10).envy.max()


def from_table(table):
    return fr.MDP.from_table(table, rewards=[0, 1], discount=0.9, start="s0").n_states


def table(states):
    def make():
        moves = model(arrays("random", states, 2, 0.9)()).to_table()
        return moves.assign(
            **{name: "s" + moves[name].astype(str) for name in ("state", "next_state")}
        )

    return make


def growth():
    header("Call", "States", "Time (s)", "Peak (MB)", "At ten times (s)", "Peak (MB)")
    payment = {"nonnegative": True, "cost": "payment"}
    floors = {"beneficiaries": [0, 1, 2], "floors": {3: 13}}
    for name, family, states, agents, discount, call in [
        ("evaluate", "random", 100_000, 4, 0.95, lambda raw: fr.evaluate(model(raw), raw[4])[0]),
        ("audit, with all envy", "random", 3000, 5, MIXED, audit),
        ("plan, egalitarian, grid", "grid", 10_000, 4, 0.95, planner(Egalitarian())),
        ("plan, γ = 0.999", "random", 3000, 4, 0.999, planner(Egalitarian())),
        ("plan, γ = 0.999, grid", "grid", 1000, 4, 0.999, planner(Egalitarian())),
        ("plan, 16 agents", "random", 3000, 16, 0.95, planner(Egalitarian())),
        ("plan, 50 agents", "random", 300, 50, 0.95, planner(Egalitarian())),
        ("plan, Nash, 50 agents", "random", 3000, 50, 0.95, planner(Nash())),
        ("plan, Gini", "random", 3000, 4, 0.95, planner(Gini([4, 3, 2, 1]))),
        ("plan, Nash with a floor", "random", 3000, 4, 0.95, planner(Nash(), **floors)),
        ("teach, no fairness", "random", 10_000, 5, MIXED, teacher(fairness=None)),
        ("teach, WEF", "random", 500, 5, MIXED, teacher(fairness="wef")),
        ("teach, EF, one discount", "grid", 400, 5, 0.9, teacher(fairness="ef")),
        ("teach, EF, 50 agents", "random", 300, 50, 0.9, teacher(fairness="ef")),
        ("teach, EF, payments", "random", 3000, 5, 0.9, teacher(fairness="ef", **payment)),
        ("teach, SEF, mixed", "random", 300, 5, MIXED, teacher(fairness="sef")),
        ("teach, EF, mixed", "random", 100, 5, MIXED, teacher(fairness="ef")),
        ("teach, EF, mixed, grid", "grid", 250, 5, MIXED, teacher(fairness="ef")),
    ]:
        runs = [measure(arrays(family, k * states, agents, discount), call) for k in (1, 10)]
        row(name, f"{states:,}", *(x for run in runs for x in (run.seconds, round(run.megabytes))))
    runs = [measure(table(states), from_table) for states in (6250, 62_500)]
    row(
        "from_table, 16 rows a state",
        "6,250",
        *(x for run in runs for x in (run.seconds, round(run.megabytes))),
    )


def redraw(_):
    mdp, target = fr.examples.figure_2()
    scheme = fr.teach(mdp, target, margin=0.1)
    figure, (left, right) = plt.subplots(1, 2, layout="constrained")
    draw_bars(mdp.to_pairs(scheme.adjustments), range(4), mdp.agents, ax=left)
    draw_envy(scheme.audit, ax=right)
    return len(explorer._as_svg(figure, []))


def others():
    header("Learner on RiverSwim", "Steps", "Steps a second", "Peak (MB)")
    river = fr.examples.river_swim()
    settings = outline(river) | {"reward_max": 1, "delta": 0.1}
    for kind, epsilon, limit in [
        (E4, 1, 10**6),
        (E4, 1, 10**7),
        (CertifiedE4, 1, 10**7),
        (CertifiedE4, 0.3, 10**7),
    ]:

        def game(_, kind=kind, epsilon=epsilon, limit=limit):
            return play(kind(**settings, epsilon=epsilon), river, limit=limit, seed=ARGS.seed).steps

        run = measure(list, game)
        row(
            f"{kind.__name__}, ε = {epsilon}",
            f"{run.answer:,}",
            f"{round(run.answer / run.seconds, -4):,.0f}",
            round(run.megabytes),
        )
    header("Call", "Time (s)")
    taxi = measure(
        lambda: gymnasium.make("Taxi-v4"), lambda env: fr.from_gymnasium(env, discount=0.9).n_states
    )
    row("from_gymnasium, Taxi", taxi.seconds)
    row("an explorer's frame, with a solve", measure(list, redraw).seconds)
    script = "import time; t = time.process_time(); import fairrl; print(time.process_time() - t)"
    row(
        "import fairrl",
        min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(3)),
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (planning, teaching, awkward, growth, others)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument(
        "--seed", type=int, default=secrets.randbelow(10**6), help="fresh by default"
    )
    parser.add_argument(
        "--cap", type=float, default=15, help="seconds allowed to each literal solve"
    )
    ARGS = parser.parse_args()
    print(f"Seed {ARGS.seed}")
    # Load and compile everything once, before any process is forked.
    plt.switch_backend("agg")
    (
        redraw(None),
        fr.plan(fr.examples.evening(), Nash()),
        scalar_solve(arrays("random", 5, 1, 0.9)()),
    )
    for name in ARGS.parts:
        parts[name]()
