"""Time one call in a process of its own, so that it can be capped and its memory is its own."""

import multiprocessing
import resource
import time
import warnings
from typing import NamedTuple

import numpy as np


class Run(NamedTuple):
    seconds: float  # of CPU, for each call
    megabytes: float  # the process's peak, the interpreter and the input included
    answer: object  # None if the call failed or was stopped
    stopped: bool = False


def measure(make_input, call, cap=600.0):
    """Run `call(make_input())`, timing only the call. A quick one is repeated for a median."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def child():
        warnings.simplefilter("ignore")
        given, times, answer = make_input(), [], None
        sender.send("ready")
        while sum(times) < 0.5:
            start = time.process_time()
            try:
                answer = call(given)
            except Exception as error:
                print(f"<!-- {error!r:.120} -->")
                times = [np.inf]
                break
            times.append(time.process_time() - start)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        sender.send(Run(float(np.median(times)), peak, answer))

    process = context.Process(target=child)
    process.start()
    sender.close()
    receiver.recv()
    # A little grace, so that a stopped call has surely had `cap` seconds of CPU.
    run = receiver.recv() if receiver.poll(1.05 * cap + 0.6) else Run(cap, 0, None, stopped=True)
    process.kill()
    process.join()
    return run


def literal(make_input, program, right, cap):
    """The quicker of Clarabel and SCS among those that come within 1e-4 of the `right` answer."""
    best, name = Run(np.inf, 0, None), "both wrong"
    for solver, options in (("CLARABEL", {}), ("SCS", {"eps": 1e-6})):

        def solve(given, solver=solver, options=options):
            return program(given).solve(solver, **options)

        run = measure(make_input, solve, min(cap, best.seconds))
        correct = run.answer is not None and abs(run.answer - right) <= 1e-4 * abs(right)
        if (correct or run.stopped) and run.seconds < best.seconds:
            best, name = run, "stopped" if run.stopped else solver.replace("LARABEL", "larabel")
    return best, name
