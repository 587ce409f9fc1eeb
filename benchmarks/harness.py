"""What all topics share: fair timing, and the rows of the one table."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Row:
    case: str
    ours: str  # a time, a size or a score, with its unit
    peer: str = ""  # the best peer's name and figure
    ratio: float | None = None  # above 1, ours is the better
    target: str = ""
    met: bool | None = None


def best_times(calls: Mapping[str, Callable[[], object]], rounds: int = 5, least: float = 0.02) -> dict[str, float]:
    """Each call's best time in seconds. The calls take turns, so that noise on the machine hits them alike."""
    repeats = {}
    for name, call in calls.items():
        call()  # compiles, and fills caches
        repeats[name] = max(1, round(least / _time(call, 1)))
    turns = [{name: _time(call, repeats[name]) for name, call in calls.items()} for _ in range(rounds)]
    return {name: min(turn[name] for turn in turns) for name in calls}


def _time(call: Callable[[], object], repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def against_peers(case: str, times: Mapping[str, float], at_least: float | None = None) -> Row:
    """The row for times keyed "gapgraph" and by each peer's name."""
    ours = times["gapgraph"]
    fastest, peer = min((time, name) for name, time in times.items() if name != "gapgraph")
    target, met = ("", None) if at_least is None else (f"{at_least:.3g}x", fastest / ours >= at_least)
    return Row(case, duration(ours), f"{peer} {duration(fastest)}", fastest / ours, target, met)


def duration(seconds: float) -> str:
    """A time in a fitting unit."""
    scale, unit = (1e6, "us") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def public_data() -> Path | None:
    """The folder of public data sets and networks; cases that need it are left out without it."""
    return Path(os.environ["GAPGRAPH_DATA"]) if "GAPGRAPH_DATA" in os.environ else None


def geometric_mean(case: str, cases: Sequence[Row], at_least: float) -> Row:
    """One row that sums up the ratios of several."""
    ratios = [row.ratio for row in cases if row.ratio is not None]
    mean, spread = statistics.geometric_mean(ratios), f"{min(ratios):.2f} to {max(ratios):.2f}"
    return Row(f"**{case}: geometric mean of {len(ratios)}**", "", spread, mean, f"{at_least:.3g}x", mean >= at_least)


def in_fresh_process(function: Callable[..., Any], *args: Any) -> Any:
    """So that `peak_memory` is the function's alone."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def peak_memory() -> int:
    """The most bytes that this process has held, on Linux."""
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
