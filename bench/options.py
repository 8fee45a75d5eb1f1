"""What the command line asked for, as a suite sees it."""

from dataclasses import dataclass
from pathlib import Path

from bench.workloads import WORKLOADS, Workload

QUICK = ("points", "noise")


@dataclass(frozen=True)
class Options:
    quick: bool = False
    slow: bool = False
    only: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    seeds: int | None = None
    data: Path | None = None
    out: Path = Path("bench-results")

    def cases(self, names, quick=None):
        """The names that ``--only`` asks for; without it, all of them, or `quick` in quick mode."""
        wanted = self.only or (quick if self.quick and quick else names)
        return [name for name in names if name in wanted]

    def workloads(self, names=tuple(WORKLOADS)):
        """The CPU workloads to run; in quick mode, a fifth of the rows of two that need no download."""
        return [Workload(name, thin=5 if self.quick else 1) for name in self.cases(names, QUICK)]

    def pick(self, libraries):
        """Those that ``--libraries`` asks for. "anymeans" also picks variants such as "anymeans cosine"."""
        return [
            name for name in libraries if not self.libraries or {name, name.split()[0]} & {*self.libraries}
        ]
