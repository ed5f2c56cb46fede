"""A clockless chip of p-bits, simulated on the event machine."""

from gibbous.ising.chip.sampling import clockless

__all__ = ["clockless"]
