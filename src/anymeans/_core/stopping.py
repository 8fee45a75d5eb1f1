"""When a descent is close enough to a fixed point."""

from dataclasses import dataclass

from .arrays import total
from .contract import Source, Tally


@dataclass(frozen=True)
class Stopping:
    rule: str = "shift"
    tol: float = 1e-4
    max_iter: int = 300

    def is_met(self, source: Source, tally: Tally, shift: float, cost_before: float, cost: float) -> bool:
        if self.tol == 0:
            return False
        # A cost that no centre can lower says nothing about how near the end is.
        cost_before, cost = cost_before - source.blank_cost, cost - source.blank_cost
        if self.rule == "cost":
            return cost_before - cost <= self.tol * cost_before
        return shift <= self.tol * source.metric.variance(cost / total(tally.weights), source.d)
