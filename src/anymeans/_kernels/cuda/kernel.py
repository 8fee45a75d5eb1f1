"""The tuned GPU kernel's face. See `Kernel` for what each method promises."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..._core.arrays import Array
from ..._core.block import Block
from ..._core.contract import Seeder, Tally
from ..portable import PortableKernel

if TYPE_CHECKING:
    from .halves import Copier
    from .ledger import DeviceLedger
    from .rows import Reader


class CudaKernel(PortableKernel):
    """Medians and the full table of distances are the portable kernel's, which also runs on the device."""

    name = "tuned"

    def __init__(self, block: Block) -> None:
        super().__init__(block)
        self._device_ledger: DeviceLedger | None = None

    @cached_property
    def _reader(self) -> Reader:
        from .rows import Reader

        return Reader(self.block)

    @cached_property
    def _copier(self) -> Copier | None:
        """None where tensor cores cannot help."""
        from .halves import Copier

        reader = self._reader
        return Copier(reader) if self.block.metric.additive and self.block.d <= Copier.WIDEST else None

    def _find(self, seen: Array, barred: Array | None = None) -> Array:
        from .sieve import nearest

        if self._copier is None:
            return self._reader.nearest(seen, barred)
        return nearest(self._reader, self._copier, seen, barred)

    def assign(self, centers: Array) -> Tally:
        from .ledger import DeviceLedger

        proposal = self._device_ledger and self._device_ledger.proposal
        seen = proposal.seen if proposal and proposal.centers is centers else self._reader.see(centers)
        self._centers = centers
        self._labels = self._find(seen)
        if self._device_ledger is None or self._device_ledger.k != seen.shape[0]:
            self._device_ledger = DeviceLedger(self._reader, seen.shape[0])
        return self._device_ledger.tally(self._labels, seen, centers.dtype)

    def means(self, centers: Array, tally: Tally) -> tuple[Array, float] | None:
        proposal = self._device_ledger and self._device_ledger.proposal
        if proposal and proposal.sums is tally.sums and centers is self._centers:
            return proposal.centers, proposal.shift
        return None

    def runner_up(self) -> tuple[Array, Array]:
        labels = self._find(self._reader.see(self._centers), self._labels)
        return labels, self._costs_to(labels, self._centers)

    def _costs_to(self, labels: Array, centers: Array) -> Array:
        block, costs = self.block, self._reader.gaps_to(self._reader.see(centers), labels)
        if block.metric.unit:
            costs *= block.metric.cost_factor
        return costs if block.blank is None else self._reader.xp.where(block.blank, 1.0, costs)

    def predict(self, centers: Array) -> Array:
        return self._find(self._reader.see(centers))

    def distances(self, centers: Array, dtype: Any) -> Array:
        _ = self._reader  # its one pass validates the rows
        return super().distances(centers, dtype)

    def seeder(self) -> Seeder:
        from .seeder import DeviceSeeder

        return super().seeder() if self._copier is None else DeviceSeeder(self._reader, self._copier)

    def forget(self) -> None:
        super().forget()
        self._device_ledger = None

    def close(self) -> None:
        super().close()
        for name in ("_reader", "_copier"):
            self.__dict__.pop(name, None)
