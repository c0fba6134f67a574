"""Ratios, tables and a plot of the times that `turns` took."""

import statistics
from pathlib import Path
from typing import NamedTuple

# Nanoseconds by row, library and turn.
Samples = dict[str, dict[str, list[float]]]

OPERATIONS = {
    "p_stream": "8-byte puts, streamed",
    "p_quiet": "8-byte put and quiet",
    "p_global": "8-byte put to a global, and quiet",
    "g": "8-byte get",
    "fetch_add": "Fetch-add",
    "random_add": "Atomic adds at random places",
    "put_nbi_64": "64-byte non-blocking puts",
    "put_nbi_4k": "4 KiB non-blocking puts",
    "put_64k": "64 KiB put",
    "put_1m": "1 MiB put",
    "put_64m": "64 MiB put",
    "get_64k": "64 KiB get",
    "get_64m": "64 MiB get",
    "pingpong": "Ping-pong round trip",
    "lock": "Increment under a lock",
    "barrier": "Barrier",
    "malloc_free": "Allocate and free",
    "allreduce_8": "8-byte sum",
    "allreduce_1m": "1 MiB sum",
    "broadcast_1m": "1 MiB broadcast",
    "fcollect_64k": "64 KiB fcollect",
    "alltoall_64k": "64 KiB all-to-all",
    "limit_fetch_add": "Fetch-add, no library",
    "limit_pingpong": "Ping-pong, no library",
    "limit_memcpy_64k": "64 KiB memcpy",
}


class Ratio(NamedTuple):
    """The quartiles of the ratios between times of the same turn."""

    low: float
    median: float
    high: float


def paired(times: list[float], references: list[float]) -> Ratio:
    ratios = [time / reference for time, reference in zip(times, references, strict=True)]
    if len(ratios) == 1:
        return Ratio(*ratios * 3)
    return Ratio(*statistics.quantiles(ratios, n=4, method="inclusive"))


def fastest_peer(times: dict[str, list[float]], ours: str) -> list[float] | None:
    peers = (each for label, each in times.items() if label != ours)
    return min(peers, key=statistics.median, default=None)


def ratio_to_peer(times: dict[str, list[float]], ours: str) -> Ratio | None:
    peer = fastest_peer(times, ours)
    return paired(times[ours], peer) if peer else None


def figure(value: float) -> str:
    return f"{value:.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"


def duration(nanoseconds: float) -> str:
    for unit, size in ("ms", 1e6), ("µs", 1e3):
        if nanoseconds >= size:
            return f"{figure(nanoseconds / size)} {unit}"
    return f"{figure(nanoseconds)} ns"


class Table:
    """The first label is that of the library being judged."""

    def __init__(self, samples: Samples, labels: list[str]) -> None:
        self.labels = labels
        self.medians = {
            row: {label: statistics.median(each) for label, each in times.items()}
            for row, times in samples.items()
        }
        self.ratios = {
            row: ratio
            for row, times in samples.items()
            if (ratio := ratio_to_peer(times, labels[0]))
        }
        self.speedups = {row: 1 / ratio.median for row, ratio in self.ratios.items()}

    def text(self) -> str:
        heads = "".join(f" {label:>13}" for label in self.labels)
        lines = [f"{'ns per round':22}{heads}  x peer"]
        for row, times in self.medians.items():
            cells = (f"{times[label]:.1f}" if label in times else "-" for label in self.labels)
            lines.append(f"{row:22}" + "".join(f"{cell:>14}" for cell in cells))
            if ratio := self.ratios.get(row):
                lines[-1] += f"{ratio.median:8.2f} ({ratio.low:.2f} to {ratio.high:.2f})"
        return "\n".join(lines)

    def markdown(self) -> str:
        table = [["Operation", "Row", *self.labels, "Speed-up"]]
        table.append(["---"] * 2 + ["--:"] * (len(self.labels) + 1))
        for row, times in self.medians.items():
            cells = [duration(times[label]) if label in times else "" for label in self.labels]
            gain = figure(self.speedups[row]) if row in self.speedups else ""
            table.append([OPERATIONS.get(row, row), f"`{row}`", *cells, gain])
        return "".join(f"| {' | '.join(cells)} |\n" for cells in table)

    def plot(self, title: str, file: Path) -> None:
        # Imported here, so that the tables need no matplotlib.
        from matplotlib.figure import Figure

        ours, *peers = self.labels
        gains = dict(sorted(self.speedups.items(), key=lambda item: item[1]))
        picture = Figure(figsize=(8.5, 1.2 + 0.29 * len(gains)), layout="constrained")
        axes = picture.subplots()
        axes.barh(
            [OPERATIONS.get(row, row) for row in gains],
            [gain - 1 for gain in gains.values()],
            left=1,
            height=0.68,
            color=["#2a6fb0" if gain >= 1 else "#d1603d" for gain in gains.values()],
        )
        for place, (row, gain) in enumerate(gains.items()):
            beside = {"textcoords": "offset points", "va": "center", "fontsize": 9}
            axes.annotate(figure(gain), (max(gain, 1), place), (4, 0), weight="bold", **beside)
            peer = min(time for label, time in self.medians[row].items() if label != ours)
            times = f"{duration(self.medians[row][ours])} against {duration(peer)}"
            axes.annotate(
                times, (1, place), (8, 0), ("axes fraction", "data"), color="0.4", **beside
            )

        low, high = min(1, *gains.values()) / 1.05, max(1, *gains.values()) * 1.7
        ticks = [m * 10.0**e for e in range(-2, 5) for m in (1, 2, 5) if low <= m * 10.0**e <= high]
        axes.set_xscale("log")
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.set(xlim=(low, high), ylim=(-0.7, len(gains) - 0.3), axisbelow=True)
        axes.set_xlabel(f"{ours}, times as fast as {' or '.join(peers)}")
        axes.set_title(title, loc="left", weight="bold")
        axes.minorticks_off()
        axes.tick_params(length=0, labelsize=9)
        axes.grid(axis="x", color="0.9")
        axes.axvline(1, color="0.2", linewidth=0.8)
        axes.spines[:].set_visible(False)
        picture.savefig(file, dpi=130)
