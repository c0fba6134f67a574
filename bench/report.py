"""Tables and a plot of peerbench's times."""

from pathlib import Path

# Nanoseconds by library and row. The first library is the one being judged.
Results = dict[str, dict[str, float]]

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
    "limit_memcpy_1m": "1 MiB memcpy",
    "limit_memcpy_64m": "64 MiB memcpy",
}


def fastest_peer(results: Results, row: str) -> float | None:
    _, *peers = results.values()
    return min((peer[row] for peer in peers if row in peer), default=None)


def speedups(results: Results) -> dict[str, float]:
    """How many times as fast as the best peer, for the rows that call the library."""
    return {
        row: best / time
        for row, time in next(iter(results.values())).items()
        if (best := fastest_peer(results, row)) and not row.startswith("limit_")
    }


def figure(value: float) -> str:
    return f"{value:.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"


def duration(nanoseconds: float) -> str:
    for unit, size in ("ms", 1e6), ("µs", 1e3):
        if nanoseconds >= size:
            return f"{figure(nanoseconds / size)} {unit}"
    return f"{figure(nanoseconds)} ns"


def text_table(results: Results) -> str:
    lines = [f"{'ns per operation':18}" + "".join(f"{name:>14}" for name in results) + "  x peer"]
    for row, time in next(iter(results.values())).items():
        cells = "".join(f"{r[row]:14.1f}" if row in r else f"{'-':>14}" for r in results.values())
        best = fastest_peer(results, row)
        lines.append(f"{row:18}{cells}" + (f"{time / best:8.2f}" if best else ""))
    return "\n".join(lines)


def markdown_table(results: Results) -> str:
    gains = speedups(results)
    table = [["Operation", "Row", *results, "Speed-up"], ["---"] * 2 + ["--:"] * (len(results) + 1)]
    for row in next(iter(results.values())):
        times = [duration(r[row]) if row in r else "" for r in results.values()]
        gain = figure(gains[row]) if row in gains else ""
        table.append([OPERATIONS.get(row, row), f"`{row}`", *times, gain])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in table)


def plot(results: Results, title: str, file: Path) -> None:
    # Imported here, so that the tables need no matplotlib.
    from matplotlib.figure import Figure

    ours, *peers = results
    gains = dict(sorted(speedups(results).items(), key=lambda item: item[1]))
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
        times = f"{duration(results[ours][row])} against {duration(results[ours][row] * gain)}"
        axes.annotate(times, (1, place), (8, 0), ("axes fraction", "data"), color="0.4", **beside)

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
