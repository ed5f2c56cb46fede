"""The event machine beside SimPy and Cimba, on M/M/1 and the hold model, and its cost as the state grows.

Every figure is a whole run on one core, set-up included and compiling left out. Rollback, the audit and bounds checks
are on. The peers are written in several forms.
"""

import gc
import random
import runpy
import sys
import time
from collections import deque
from functools import partial
from pathlib import Path

import cimba as cb
import numpy as np
import simpy
from cimba import random as cb_random
from timing import best_rates, print_table

from gibbous import events

MM1 = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "mm1.py"))
LOAD, UNIT = 0.8, 1_000_000
JOB = events.Job("benchmark", seed=1)


def our_mm1(program):
    def run(customers):
        machine = program.machine(program.job(seed=1, params={"load": LOAD}))
        return machine.advance(round(customers / LOAD * UNIT)) / 2

    return run


def hold(state, event, ctx):
    ctx.emit(event.tick + round(ctx.exponential(UNIT)), 0)


def our_hold(handler, pending):
    def run(count):
        machine = events.Machine(handler, np.zeros(1), [(0, 0)] * pending, job=JOB)
        return machine.advance(max_steps=count + pending)

    return run


def simpy_resource(customers):
    env, draw, stays = simpy.Environment(), random.Random(1).expovariate, [0.0, 0]
    server = simpy.Resource(env)

    def customer():
        came = env.now
        with server.request() as turn:
            yield turn
            yield env.timeout(draw(1.0))
        stays[0] += env.now - came
        stays[1] += 1

    def source():
        while True:
            yield env.timeout(draw(LOAD))
            env.process(customer())

    env.process(source())
    env.run(customers / LOAD)
    return stays[1]


def simpy_store(customers):
    env, draw, stays = simpy.Environment(), random.Random(1).expovariate, [0.0, 0]
    line = simpy.Store(env)

    def source():
        while True:
            yield env.timeout(draw(LOAD))
            line.put(env.now)

    def server():
        while True:
            came = yield line.get()
            yield env.timeout(draw(1.0))
            stays[0] += env.now - came
            stays[1] += 1

    env.process(source()), env.process(server())
    env.run(customers / LOAD)
    return stays[1]


def simpy_deque(customers):
    """Two processes and no resource: the server sleeps on an event when the line is empty."""
    env, draw, line, stays = simpy.Environment(), random.Random(1).expovariate, deque(), [0.0, 0]
    asleep = []

    def source():
        while True:
            yield env.timeout(draw(LOAD))
            line.append(env.now)
            if asleep:
                asleep.pop().succeed()

    def server():
        while True:
            if not line:
                asleep.append(env.event())
                yield asleep[0]
            yield env.timeout(draw(1.0))
            stays[0] += env.now - line.popleft()
            stays[1] += 1

    env.process(source()), env.process(server())
    env.run(customers / LOAD)
    return stays[1]


def simpy_callbacks(customers):
    """No processes and no resources: only SimPy's queue of timeouts."""
    env, draw, line, stays = simpy.Environment(), random.Random(1).expovariate, deque(), [0.0, 0]

    def arrive(_):
        env.timeout(draw(LOAD)).callbacks.append(arrive)
        line.append(env.now)
        if len(line) == 1:
            env.timeout(draw(1.0)).callbacks.append(depart)

    def depart(_):
        stays[0] += env.now - line.popleft()
        stays[1] += 1
        if line:
            env.timeout(draw(1.0)).callbacks.append(depart)

    arrive(None)
    env.run(customers / LOAD)
    return stays[1]


def simpy_hold(pending):
    def run(count):
        env, draw = simpy.Environment(), random.Random(1).expovariate

        def holder(timeout=env.timeout):
            while True:
                yield timeout(draw(1.0))

        for _ in range(pending):
            env.process(holder())
        env.run(count / pending)
        return count + pending

    return run


class CimbaQueue(cb.Model):
    line: cb.Store[float]
    stays: cb.Output[float]

    @cb.process
    def source(self):
        while True:
            cb.hold(cb_random.exponential(1 / LOAD))
            self.line.put(cb.now())

    @cb.process
    def server(self):
        self.stays = 0.0
        while True:
            came = self.line.get()
            cb.hold(cb_random.exponential(1.0))
            self.stays += cb.now() - came


class CimbaCounter(cb.Model):
    """It keeps no arrival times, and so does less than our model."""

    line: cb.Container

    @cb.process
    def source(self):
        while True:
            cb.hold(cb_random.exponential(1 / LOAD))
            self.line.put(1)

    @cb.process
    def server(self):
        while True:
            self.line.get(1)
            cb.hold(cb_random.exponential(1.0))


class CimbaHold(cb.Model):
    """Scheduled events, which are faster than a process for each."""

    pending: cb.Param[int] = 1
    end: cb.Param[float] = 1.0

    @cb.process
    def begin(self):
        for _ in range(self.pending):
            cb.schedule(self.again, 0.0)

    @cb.event
    def again(self):
        if cb.now() < self.end:
            cb.schedule(self.again, cb_random.exponential(1.0))


def cimba(kind, rate, pending=0):
    def run(count):
        model = kind()
        if pending:
            model.pending, model.end = pending, count / rate
        cb.Experiment(model, window=cb.Window(duration=count / rate), seed=1).run(workers=1, on_failure="raise")
        return count + pending

    return run


def compare(title, seconds, plain, compiled, simpys, cimbas, unit=1000):
    contenders = {"plain": plain, "compiled": compiled, **simpys, **cimbas}

    def apart(run, count):
        gc.freeze()  # Nobody pays for collecting the garbage of the contender before.
        return run(count * unit)  # Larger units shorten the search for a run's length.

    rates = best_rates({name: partial(apart, run) for name, run in contenders.items()}, seconds)
    cells = [title]
    for ours, peers in (("plain", simpys), ("compiled", cimbas)):
        leads = [f"{rates[name] / 1e6:.2f} ({name}): {rates[ours] / rates[name]:.2f}×" for name in peers]
        cells += [f"{rates[ours] / 1e6:.2f}", "; ".join(leads)]
    return cells


def rows(chosen):
    if "mm1" in chosen:
        simpys = {"Resource": simpy_resource, "Store": simpy_store, "deque": simpy_deque, "callbacks": simpy_callbacks}
        cimbas = {"Store": cimba(CimbaQueue, LOAD), "Container": cimba(CimbaCounter, LOAD)}
        cimbas = {f"Cimba {name}": run for name, run in cimbas.items()}
        yield compare("M/M/1, customers", 0.5, our_mm1(MM1["plain"]), our_mm1(MM1["compiled"]), simpys, cimbas)
    fast = events.compiled(hold)
    for name, pending, seconds in (("small", 1000, 0.5), ("large", 100_000, 3.0)):
        if name in chosen:
            peers = {"processes": simpy_hold(pending)}, {"events": cimba(CimbaHold, pending, pending=pending)}
            yield compare(
                f"hold {pending:,}, events",
                seconds,
                our_hold(hold, pending),
                our_hold(fast, pending),
                *peers,
                max(pending // 4, 1000),
            )


def cost_row(objects):
    machine = events.Machine(hold, [{"n": k} for k in range(objects)], [(0, 0)], job=JOB)
    began = time.perf_counter()
    count = machine.advance(max_steps=3_000_000)
    middle = time.perf_counter()
    cells = [f"{objects:,}", f"{(middle - began) / count * 1e6:.2f}"]
    for look, windows in ((lambda: machine.peek(len), 2000), (lambda: len(machine.state), 20)):
        began = time.perf_counter()
        for _ in range(windows):
            look(), machine.advance(max_steps=1)
        cells.append(f"{(time.perf_counter() - began) / windows * 1e6:,.0f}")
    return cells


if __name__ == "__main__":
    chosen = sys.argv[1:] or ["mm1", "small", "large", "state"]
    print_table(["Millions a second", "Plain", "SimPy", "Compiled", "Cimba"], rows(chosen))
    if "state" in chosen:
        print_table(
            ["Objects in the state", "µs an event", "µs a window, with peek", "with state"],
            map(cost_row, (1, 1000, 100_000)),
        )
