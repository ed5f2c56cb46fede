"""A checkpoint is refused once the model has changed, and not for what is no part of it."""

import functools
import importlib
import sys

import numpy as np
import pytest

from gibbous import InputError
from gibbous.events import Job, Machine

JOB = Job("identity", seed=1)
FILES = {
    "known_model": """
import dataclasses, functools, logging
import numpy as np
import known_parts
from known_parts import imported

STEP, UNUSED = 1, "unread"
TABLE = {"gap": [2]}
TABLE["more"] = 3
WEIGHTS = np.full(2, 4)
CALLS, TRACE, LOG = 0, [], logging.getLogger("model")

@functools.cache
def cached():
    return 5

class Settings:
    gap = 20

SETTINGS, BOUND = Settings(), functools.partial(abs, 30)

@dataclasses.dataclass
class State:
    EXTRA = 10

    def gap(self):
        return self.inner + self.EXTRA + SETTINGS.gap + BOUND()

    @property
    def inner(self):
        return 6

    def report(self):
        return "never called"

def start():
    return State()

def handler(state, event, ctx):
    global CALLS
    CALLS += 1
    TRACE.append(LOG.debug("an event"))
    gaps = STEP, TABLE["gap"][0], TABLE["more"], WEIGHTS[0], cached(), state.gap(), imported(), known_parts.GAP
    ctx.emit(event.tick + sum(gaps))
""",
    "known_parts": "GAP = 7\ndef imported():\n    return 8\n",
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(old, new):
        (folder := tmp_path / str(len(list(tmp_path.iterdir())))).mkdir()
        monkeypatch.syspath_prepend(folder)
        for name, text in FILES.items():
            (folder / f"{name}.py").write_text(text.replace(old, new))
            sys.modules.pop(name, None)
        return importlib.import_module("known_model")

    yield load
    for name in FILES:
        del sys.modules[name]


def saved(handler, state):
    machine = Machine(handler, state, [(0, None)], job=JOB)
    machine.advance(max_steps=3)
    return machine.checkpoint()


@pytest.mark.parametrize(
    "number", ["= 1,", "[2]", "] = 3", ", 4", "return 5", "return 6", "= 7", "return 8", "10", "20", "30"]
)
def test_an_edit_to_what_the_handler_reaches_is_refused(load, number):
    model = load("", "")
    data = saved(model.handler, model.start())
    with pytest.raises(InputError, match="another handler"):
        Machine.restore(data, load(number, number.translate(str.maketrans("12345678", "9" * 8))).handler, job=JOB)


@pytest.mark.parametrize("text", ["unread", "never called"])
def test_other_edits_logs_and_counters_are_let_be(load, text):
    model = load("", "")
    data = saved(model.handler, model.start())
    assert Machine.restore(data, load(text, "changed").handler, job=JOB).checkpoint() == data


class Stepper:
    def __init__(self, steps):
        self.steps, self.calls, self.trace = steps, 0, []

    def __call__(self, state, event, ctx):
        self.calls += 1
        self.trace.append(event.id)
        ctx.emit(event.tick + self.steps[0])


def with_steps(state, event, ctx, steps):
    ctx.emit(event.tick + steps[0])


def closed_over(steps):
    array = np.array(steps)
    return lambda state, event, ctx: ctx.emit(event.tick + array[0])


@pytest.mark.parametrize(
    "make",
    [
        Stepper,
        lambda steps: Stepper(steps).__call__,
        lambda steps: functools.partial(with_steps, steps=steps),
        closed_over,
    ],
)
def test_the_settings_of_a_handler_are_part_of_it(make):
    data = saved(make([1]), {})
    assert Machine.restore(data, make([1]), job=JOB).checkpoint() == data
    with pytest.raises(InputError, match="another handler"):
        Machine.restore(data, make([2]), job=JOB)
