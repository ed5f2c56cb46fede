"""`AnnealingSampler` beside dwave-samplers' annealer, both through dimod's interface with 1,000 sweeps a read."""

import argparse
from itertools import permutations

import dimod
import numpy as np
from dwave.samplers import SimulatedAnnealingSampler
from timing import print_table, timed

from gibbous import ising
from gibbous.ising.dimod import AnnealingSampler, from_dimod

CITIES = 30


def bqm_of(model):
    return dimod.BQM.from_numpy_vectors(model.h, (model.i, model.j, model.J), model.offset, "SPIN")


def salesman():
    """One variable for each city and stop. A tour's energy is its length, and a broken rule costs the longest leg."""
    points, bqm = 100 * np.random.default_rng(7).random((CITIES, 2)), dimod.BQM("BINARY")
    legs, each = np.linalg.norm(points[:, None] - points, axis=2), range(CITIES)
    for k in each:
        for cells in ([(k, stop) for stop in each], [(city, k) for city in each]):
            bqm.add_linear_equality_constraint([(cell, 1) for cell in cells], legs.max(), -1)
        bqm.add_quadratic_from(((a, k), (b, (k + 1) % CITIES), legs[a, b]) for a, b in permutations(each, 2))
    return bqm


def described(reads):
    energies = reads.record.energy
    error = f" ± {energies.std(ddof=1) / len(energies) ** 0.5:.2g}" * (len(energies) > 1)
    text = f"{energies.mean():.1f}{error}, best {energies.min():.1f}"
    if len(reads.variables) == CITIES**2:
        chosen = reads.record.sample.reshape(-1, CITIES, CITIES)
        text += f", {((chosen.sum(axis=1) == 1) & (chosen.sum(axis=2) == 1)).all(axis=1).sum()} tours"
    return text


def row(name, bqm, repeats=3, **options):
    """Times are the median on one core, and energies are over all the repeats."""
    ours, theirs = [], []
    AnnealingSampler().sample(bqm, **options)
    for seed in range(repeats):
        ours.append(timed(AnnealingSampler().sample, bqm, seed=seed, threads=1, **options))
        theirs.append(timed(SimulatedAnnealingSampler().sample, bqm, seed=seed, **options))
    our_s, their_s = (np.median([seconds for _, seconds in runs]) for runs in (ours, theirs))
    energies = (described(dimod.concatenate([reads for reads, _ in runs])) for runs in (ours, theirs))
    times = (f"{1e3 * seconds:,.2f}" for seconds in (our_s, their_s))
    return [name, str(options["num_reads"]), *times, f"{their_s / our_s:.1f}×", *energies]


def rows(g22):
    yield row("G22", g22, num_reads=64)
    yield row("G22, schedule given", g22, num_reads=64, beta_range=(0.1, 3))
    yield row("G22", g22, 21, num_reads=1)
    yield row("30-city salesman", salesman(), num_reads=64)
    yield row("Dense glass of 500", bqm_of(ising.sk(500, seed=7)), num_reads=64)
    yield row("12³ Gaussian glass", bqm_of(ising.lattice((12, 12, 12), weights="gaussian", seed=7)), num_reads=64)
    yield row("3-variable QUBO", dimod.BQM({"a": -1, "b": -1}, {"ab": 2, "bc": -1}, 0, "BINARY"), 501, num_reads=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("g22", help="the path of Gset's G22")
    header = ["Model", "Reads", "ms", "Peer's ms", "Lead", "Mean energy", "Peer's"]
    print_table(header, rows(bqm_of(ising.read(parser.parse_args().g22))))
    ring = bqm_of(ising.ring(8))
    for rule in ("Gibbs", "Metropolis"):
        options = {"beta_range": (0.5, 0.5), "num_reads": 4000, "proposal_acceptance_criteria": rule, "seed": 1}
        reads = SimulatedAnnealingSampler().sample(ring, **options).aggregate()
        print(f"The peer's {rule} rule on a ring of 8 at β = 0.5:", from_dimod(ring, reads, beta=0.5).certificate())
