"""Error bars. Every interval that gibbous reports is computed here."""

from gibbous.stats.agreement import Agreement
from gibbous.stats.estimate import Estimate
from gibbous.stats.provenance import Chains, Enumerated, Population, Provenance, Reads, Search

__all__ = ["Agreement", "Chains", "Enumerated", "Estimate", "Population", "Provenance", "Reads", "Search"]
