"""The classes that a saved fit may hold."""

from gibbous.queueing.amva import Approximate
from gibbous.queueing.baseline import Baseline
from gibbous.queueing.fit import Fit
from gibbous.queueing.load import Load
from gibbous.queueing.posterior import Posterior
from gibbous.queueing.product_form import PerClass, Pooled
from gibbous.queueing.system import System
from gibbous.runs import records
from gibbous.stats import Estimate
from gibbous.stats.block_replicates import Replicates

records.allow(Fit, Baseline, Load, System, Estimate, Replicates, Posterior, Pooled, PerClass, Approximate)
