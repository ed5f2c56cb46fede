"""The classes that saved results and checkpoints of spin models may hold."""

from gibbous.ising.ledger import Ledger
from gibbous.ising.model import Model, Objective
from gibbous.ising.samplers.scan import Scan
from gibbous.ising.samples.claims import Claims, Evidence
from gibbous.ising.samples.sample_set import SampleSet
from gibbous.ising.target import Target
from gibbous.runs import records
from gibbous.stats import Agreement, Chains, Enumerated, Estimate, Population, Search
from gibbous.stats.averages import ChainAverages, PopulationAverages, Weighted

records.allow(SampleSet, Scan, Model, Objective, Target, Ledger, Evidence, Claims, Estimate, Agreement)
records.allow(Chains, Population, Enumerated, Search, ChainAverages, PopulationAverages, Weighted)
