"""The heat-bath sampler written out plainly, with Python's integers and floats."""

import math
from functools import lru_cache
from itertools import pairwise

import numpy as np

from gibbous.ising.target import Target
from gibbous.runs import seeds

MASK, STREAM, FINE = 2**32 - 1, 5 << 60, 8 << 60


def philox(counter, key):
    (a, b, c, d), (k0, k1) = counter, key
    for _ in range(7):
        p, q = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = (q >> 32) ^ b ^ k0, q & MASK, (p >> 32) ^ d ^ k1, p & MASK
        k0, k1 = (k0 + 0x9E3779B9) & MASK, (k1 + 0xBB67AE85) & MASK
    return a, b, c, d


def philox_words(key, stream, place, tick):
    a, b, c, d = philox((stream, place, tick & MASK, tick >> 32), (key & MASK, key >> 32))
    return a | b << 32, c | d << 32


@lru_cache(maxsize=64)
def stream_words(key, unit, place, tick):
    """NumPy's own SFC64, eight times over: (steps, 8) uint64."""
    columns = []
    for stream in range(8 * unit, 8 * unit + 8):
        generator = np.random.SFC64()
        words = [*philox_words(key, stream, place, tick), *philox_words(key, stream, place, tick | STREAM)]
        generator.state = generator.state | {"state": {"state": np.array(words, np.uint64)}}
        columns.append(generator.random_raw(2048))
    return np.stack(columns, axis=1)


def uniform(word, key, unit, lane, place, tick):
    """The noise of one update: 16 coarse bits of a word, and a fine part below them."""
    coarse = (word >> 16 * (lane % 4) & 0xFFFF) ^ 0x8000
    return (coarse + ((philox_words(key, 32 * unit + lane, place, tick | FINE)[0] >> 12) + 0.5) / 2**52) / 65536


def in_row(key, unit, lane, row, tick):
    word = stream_words(key, unit, row - row % 64, tick)[row % 64, lane // 4]
    return uniform(int(word), key, unit, lane, row, tick)


def on_gpu(target, key, chain, site, tick, chance):
    group, lane = divmod(chain, 32)
    word = philox_words(key, 4 * group + lane // 4 % 4, site, tick)[lane // 16]
    return uniform(word, key, group, lane, site, tick) < chance


def in_lanes(target, key, chain, site, tick, chance):
    return in_row(key, *divmod(chain, 32), site, tick) < chance


def across_sites(target, key, chain, site, tick, chance):
    firsts = [first for ends in pairwise(target.layout.colours.tolist()) for first in range(*ends, 32)]
    row = np.searchsorted(firsts, site, side="right").item() - 1
    return in_row(key, chain, site - firsts[row], row, tick) < chance


def run_of(target, site):
    return max(site - site % 64, *(start for start in target.layout.colours.tolist() if start <= site))


def by_thresholds(target, key, chain, site, tick, chance):
    (group, lane), first = divmod(chain, 32), run_of(target, site)
    high, low = stream_words(key, group, first, tick).view(np.uint8)[site - first, lane::32].tolist()
    return uniform((high << 8 | low ^ 0x80) << 16 * (lane % 4), key, group, lane, site, tick) < chance


@lru_cache(maxsize=64)
def tosses(key, unit, first, tick):
    """How many tosses each of 512 chains needs at the sites of a run, until its coin falls on 0."""
    steps = iter(np.unpackbits(stream_words(key, unit, first, tick).view(np.uint8), axis=1, bitorder="little") > 0)
    counts = np.ones((64, 512), int)
    for count in counts:
        left, made, shared = np.ones(512, bool), 0, False
        while left.any() or made < 7 + 6 * shared:
            if not shared or made >= 13:
                left &= next(steps)
            elif made % 2:
                left &= np.tile((halves := next(steps))[:256], 2)
            else:
                left &= np.tile(halves[256:], 2)
            count += left
            made += 1
            shared |= made == 7 and not (left[:256] & left[256:]).any()
    return counts


def by_bits(target, key, chain, site, tick, chance):
    first = run_of(target, site)
    count = int(tosses(key, chain // 512, first, tick)[site - first, chain % 512])
    if chance <= 0.5 and target.paths.choose(512, 1).mirrored:
        # There 1/2 is spelt 0.0111…, and a smaller chance as 1 minus a larger one.
        return count > 1 if chance == 0.5 else not by_bits(target, key, chain, site, tick, 1 - chance)
    return chance == 1 or int(chance * 2**count) % 2 == 1


def chains_of(goes_up, model, beta, starts, sweeps, seed, clamp=None, rung=0):
    """The states (chains, sweeps, spins) after each sweep, with the noise of one of the functions above."""
    target = Target(model, clamp)
    order, key = target.layout.order[: len(target.free)].tolist(), seeds.key(seed, "kernels")
    neighbours = [[] for _ in range(model.n)]
    for i, j, weight in zip(model.i.tolist(), model.j.tolist(), model.J.tolist(), strict=True):
        neighbours[i].append((j, weight))
        neighbours[j].append((i, weight))
    states, draws = np.where(target.held, target.held, starts).tolist(), []
    for sweep in range(sweeps):
        for chain, state in enumerate(states):
            for site, spin in enumerate(order):
                field = math.fsum([model.h[spin], *(weight * state[other] for other, weight in neighbours[spin])])
                chance = (1 - math.tanh(beta * field)) / 2
                state[spin] = 1 if goes_up(target, key, chain, site, sweep | rung << 48, chance) else -1
        draws.append(np.array(states, np.int8))
    return np.stack(draws, axis=1)
