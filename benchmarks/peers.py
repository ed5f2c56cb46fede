"""Other samplers at a fixed β. Each function prepares a model and returns run(sweeps) -> spin updates made."""

import numpy as np


def as_bqm(model):
    import dimod

    return dimod.BinaryQuadraticModel.from_numpy_vectors(model.h, (model.i, model.j, model.J), model.offset, "SPIN")


def dwave_samplers(model, beta, rule):
    from dwave.samplers import SimulatedAnnealingSampler

    bqm, options = as_bqm(model), {"beta_schedule_type": "custom", "beta_schedule": [beta], "seed": 1}

    def run(sweeps):
        SimulatedAnnealingSampler().sample(
            bqm, num_sweeps_per_beta=sweeps, proposal_acceptance_criteria=rule, **options
        )
        return sweeps * model.n

    return run


def openjij(model, beta):
    from openjij import SASampler

    bqm = as_bqm(model)

    def run(sweeps):
        SASampler().sample(bqm, schedule=[[beta, sweeps]], sparse=True, seed=1)
        return sweeps * model.n

    return run


def ferrotherm_simulation(model, beta, seed):
    """ferrotherm's energy has the opposite sign on both fields and couplings."""
    import ferrotherm

    builder = ferrotherm.Model(model.n).couple_many(zip(model.i, model.j, -model.J, strict=True))
    for k in np.flatnonzero(model.h):
        builder.bias(k, -model.h[k])
    return builder.build(beta, seed)


def ferrotherm(model, beta, cleanup):
    simulation = cleanup.enter_context(ferrotherm_simulation(model, beta, 1))

    def run(sweeps):
        simulation.sweep(sweeps)
        return sweeps * model.n

    return run


def thrml(model, beta, colours, chains, generator):
    """Block Gibbs over the columns in `colours`, compiled once for each count of sweeps and mapped over chains."""
    import jax
    import jax.numpy as jnp
    from thrml import Block, SamplingSchedule, SpinNode, sample_states
    from thrml.models import IsingEBM, IsingSamplingProgram, hinton_init

    nodes = [SpinNode() for _ in range(model.n)]
    edges = [(nodes[i], nodes[j]) for i, j in zip(model.i, model.j, strict=True)]
    ebm = IsingEBM(nodes, edges, jnp.float32(-model.h), jnp.float32(-model.J), jnp.float32(beta))
    blocks = [Block([nodes[k] for k in colour]) for colour in colours]
    program, key = IsingSamplingProgram(ebm, blocks, []), jax.random.key(1, impl=generator)
    keys, starts = jax.random.split(key, chains), hinton_init(key, ebm, blocks, (chains,))

    def one_chain(key, start, sweeps):
        return sample_states(key, program, SamplingSchedule(sweeps, 1, 1), start, [], blocks)

    all_chains = jax.jit(jax.vmap(one_chain, in_axes=(0, 0, None)), static_argnums=2)

    def run(sweeps):
        jax.block_until_ready(all_chains(keys, starts, sweeps))
        return sweeps * model.n * chains

    run.compiles_each_count = True
    return run
