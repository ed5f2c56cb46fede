"""The 16-bit screen may pass on a decision, but must never get one wrong."""

import numpy as np
import pytest
import twin
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from scipy.special import expit

from gibbous.ising import Model, lattice, z1_grid
from gibbous.ising.kernels.screen import CONSTANTS, decay, fill_constants, screen
from gibbous.ising.kernels.sweep import _narrow_field
from gibbous.ising.kernels.vectors import load, store
from gibbous.ising.target import Target
from gibbous.runs.kernels.philox import philox

FIELDS = np.arange(-32767, 32769).clip(max=32767).astype(np.int16)


@njit
def screened(beta_unit, error, fields, noise):
    constants = np.empty(CONSTANTS, np.uint32)
    fill_constants(beta_unit, error, constants)
    spins, doubts = np.empty(len(fields), np.uint16), np.empty(len(fields) // 32, np.uint32)
    for k in range(len(doubts)):
        field = load(fields, 32 * k, 32)
        new, doubts[k] = screen(field, decay(field, constants), load(noise, 32 * k, 32), constants)
        store(spins, 32 * k, new)
    return spins != 0, doubts


@pytest.mark.parametrize("error", [0.0, 0.25, 1.42, 5.7, 256.0, 16384.0])
def test_the_screen_is_never_sure_of_a_wrong_spin(error):
    # The dangerous noise values are the last that could still go up and the first that could already go down.
    steep_edges = 7.6 / 65536 * np.array([0.999, 1.0, 1.001, 2.0, 2.001, 3.0, 4095.9, 4096.1])
    for beta_unit in [0.0, *np.geomspace(1e-9, 1e3, 120), *steep_edges, 0.0199 / max(error, 0.1), 1e300]:
        most = np.ceil(65536 * expit(-2 * beta_unit * (FIELDS - error))) - 1
        least = np.floor(65536 * expit(-2 * beta_unit * (FIELDS + error)))
        for noise, wrong in ((most, False), (least, True)):
            up, doubts = screened(beta_unit, error, FIELDS, (noise.clip(0, 65535) - 32768).astype(np.int16))
            sure = np.unpackbits(doubts.view(np.uint8), bitorder="little") == 0
            assert not (sure & (up == wrong) & (noise >= 0) & (noise <= 65535)).any(), beta_unit


def test_the_screen_is_nearly_always_sure():
    noise = np.random.default_rng(1).integers(-32768, 32768, len(FIELDS)).astype(np.int16)
    assert np.bitwise_count(screened(1e-4, 1.0, FIELDS, noise)[1]).sum() < 0.002 * len(FIELDS)


@njit
def narrow_field(layout, spins, site, out):
    store(out, 0, _narrow_field(layout, spins, site))


@given(st.sampled_from([2, 7, 40, 150, 700, 90_000]), st.integers(0, 14), st.integers(0, 2**32))
def test_the_narrow_field_is_within_its_stated_error(n, decades, seed):
    rng = np.random.default_rng(seed)
    J, h = (rng.normal(size=size) * 10 ** rng.uniform(0, decades, size) for size in (n - 1, n))
    target = Target(Model.from_edges(n, np.zeros(n - 1), np.arange(1, n), J, h))
    layout, hub, out = target.layout, target.site_of[0], np.empty(32, np.int16)
    unit = layout.units[layout.kind[hub]]
    up = rng.random((n, 32)) < 0.5
    up[1:, 0], up[1:, 1] = J > 0, J < 0  # the strongest fields
    up[1:, 2], up[1:, 3] = 2 * J / unit % 1 < 0.5, 2 * J / unit % 1 > 0.5  # the worst rounding
    narrow_field(layout, (up[layout.order] * 0xFFFF).astype(np.uint16), np.uint64(hub), out)
    assert np.abs(out - (h[0] + J @ (2.0 * up[1:] - 1)) / unit).max() <= layout.errors[layout.kind[hub]] + 1e-6


@pytest.mark.parametrize(("model", "colours"), [(lattice((6, 8)), 2), (z1_grid(12, 12), 2), (lattice((5, 5)), None)])
def test_no_two_neighbours_share_a_colour(model, colours):
    target = Target(model)
    colour = np.searchsorted(target.layout.colours, target.site_of, side="right")
    assert (colour[model.i] != colour[model.j]).all()
    assert colours in (None, colour.max())


def test_philox_gives_its_authors_known_answer():
    counter, key = (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344), (0xA4093822, 0x299F31D0)
    expected = (0x4DFCCABA, 0x190A87F0, 0xC47362BA, 0xB6B5242A)
    arguments = map(np.uint64, (key[1] << 32 | key[0], *counter[:2], counter[3] << 32 | counter[2]))
    first, second = njit(lambda key, stream, place, tick: philox(key, stream, place, tick))(*arguments)
    assert twin.philox(counter, key) == (first & twin.MASK, first >> 32, second & twin.MASK, second >> 32) == expected
