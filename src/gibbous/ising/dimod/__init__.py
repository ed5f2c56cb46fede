"""Samplers for dimod's interface, and its sample sets. They need the `dimod` extra."""

from gibbous.ising.dimod.samplers import AnnealingSampler, BoltzmannSampler
from gibbous.ising.samples.dimod_sets import from_dimod, to_dimod

__all__ = ["AnnealingSampler", "BoltzmannSampler", "from_dimod", "to_dimod"]
