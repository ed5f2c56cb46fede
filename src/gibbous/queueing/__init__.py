"""Service demands from request logs."""

from gibbous.queueing import stored  # noqa: F401
from gibbous.queueing.accounting import request_demands
from gibbous.queueing.estimation import estimate
from gibbous.queueing.fit import Fit
from gibbous.queueing.formats.reading import read
from gibbous.queueing.log import Log
from gibbous.queueing.posterior import Conditional
from gibbous.queueing.record import StateRecord, state_record

__all__ = ["Conditional", "Fit", "Log", "StateRecord", "estimate", "read", "request_demands", "state_record"]
