"""What a sweep prints."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass

from inputs import Input
from programs import Run

LEAST_SPEEDUP = 0.95
AT_THE_FLOOR = 0.9


@dataclass(frozen=True)
class Row:
    case: str
    given: Input
    through: str
    ranks: int
    seconds: float
    peer_seconds: float
    floor_seconds: float

    @property
    def speedup(self) -> float:
        return self.peer_seconds / self.seconds

    @property
    def floor_share(self) -> float:
        return self.floor_seconds / self.seconds


def show_cases(rows: list[Row]) -> None:
    print(f"{'speedup':>7} {'case':22} {'through':8} {'ranks':>5} {'µs':>11} {'peer µs':>11} {'floor':>6}  input")
    for row in sorted(rows, key=lambda row: row.speedup):
        print(
            f"{row.speedup:7.2f} {row.case:22} {row.through:8} {row.ranks:5} {row.seconds * 1e6:11.1f}"
            f" {row.peer_seconds * 1e6:11.1f} {row.floor_share:6.0%}  {row.given.kind} {row.given.bench_input()}"
        )


def show_means(rows: list[Row]) -> None:
    print(f"\n{'':10} {'through':8} {'ranks':>5} {'cases':>6} {'behind':>6} {'worst':>6} {'mean':>6}  off the floor")
    for key in sorted({(row.given.workload, row.through, row.ranks) for row in rows}):
        group = [row for row in rows if (row.given.workload, row.through, row.ranks) == key]
        speedups = [row.speedup for row in group]
        off_floor = [row.speedup for row in group if row.floor_share < AT_THE_FLOOR]
        behind = sum(speedup < LEAST_SPEEDUP for speedup in speedups)
        rest = f"{statistics.geometric_mean(off_floor):.2f} over {len(off_floor)}" if off_floor else "none"
        print(
            f"{key[0]:10} {key[1]:8} {key[2]:5} {len(group):6} {behind:6} {min(speedups):6.2f}"
            f" {statistics.geometric_mean(speedups):6.2f}  {rest}"
        )


def show_runs(runs: Iterable[Run]) -> None:
    """The rest is what lies outside the cases: starting, reading or generating a matrix, and the ceilings."""
    print(f"\n{'seconds':>8} {'set-up':>8} {'computing':>9} {'checking':>8} {'rest':>6} {'host MB':>8}  command")
    for run in runs:
        whole, parts = run.finished.seconds, [run.spent(part) for part in ("set_up", "computing", "checking")]
        print(
            f"{whole:8.2f} {parts[0]:8.2f} {parts[1]:9.2f} {parts[2]:8.2f} {whole - sum(parts):6.2f}"
            f" {run.finished.peak_bytes / 1e6:8.0f}  {run.title}"
        )
