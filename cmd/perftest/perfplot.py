#!/usr/bin/env python3
"""Draws bandwidth and latency against size from the performance test's CSV files."""

from __future__ import annotations

import argparse
import csv
import io
import math
import re
import statistics
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ENGINES = ["mte", "sdma", "udma", "rdma"]
TESTS = ["put", "bi_put", "get", "bi_get", "put_signal"]
ISSUE_ONLY = "put, issue only"  # what --metric lat measures

FILE_NAME = re.compile(
    r"(?:(?P<engine>sdma|udma|rdma)_(?:bw|lat)_)?(?P<test>put_signal|(?:bi_)?(?:put|get))"
    r"_(?:float|char|u?int(?:8|16|32|64))(?:_qp\d+)?_\d+(?!\d)"
)
COLUMNS = ["DataSize/B", "Blocks", "Bandwidth/GB/s", "CoreMaxTime/us"]
SEPARATORS = "\t;,|"  # a header that holds several is split at the most frequent
FILE_BYTES_MOST = 1 << 24

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = {"mte": "#0072b2", "sdma": "#e69f00", "udma": "#009e73", "rdma": "#d55e00"}
MARKERS = {"mte": "o", "sdma": "s", "udma": "^", "rdma": "D"}
DASHES = ["-", "--", "-.", ":"]


class InputError(Exception):
    """Its text names the file, the cause and the remedy."""


class Line(NamedTuple):
    engine: str
    blocks: int

    def label(self) -> str:
        unit = "block" if self.engine == "mte" else "QP"
        return f"{self.engine.upper()}, {self.blocks} {unit}{'s' * (self.blocks > 1)}"

    def order(self) -> tuple[int, int]:
        return ENGINES.index(self.engine), self.blocks


@dataclass(frozen=True)
class Sample:
    test: str
    line: Line
    size: int
    bandwidth: float
    time: float


Row = tuple[int, list[str]]  # a line's number, and its cells in the order of COLUMNS
Curves = dict[str, dict[Line, dict[int, list[float]]]]  # by test, line and size


# ---- Reading ----


def column_key(cell: str) -> str:
    return "".join(cell.split()).lower()


def find_separator(text: str) -> str:
    """Only the header is sniffed, since notes and decimal commas would mislead the sniffer."""
    sniffer = csv.Sniffer()
    for line in text.splitlines():
        if all(column_key(name) in column_key(line) for name in COLUMNS):
            sniffer.preferred = sorted(SEPARATORS, key=line.count, reverse=True)
            return sniffer.sniff(line, SEPARATORS).delimiter
    return ","


def find_rows(path: Path, text: str, separator: str) -> list[Row]:
    """Gives the rows below the header, wherever that is."""
    wanted = [column_key(name) for name in COLUMNS]
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    places: list[int] = []
    rows: list[Row] = []
    for cells in reader:
        keys = [column_key(cell) for cell in cells]
        if all(key in keys for key in wanted):
            if any(keys.count(key) > 1 for key in wanted):
                raise InputError(f"{path}:{reader.line_num}: a column appears twice; keep one")
            places = [keys.index(key) for key in wanted]
        elif places:
            # A row with no size, and nothing in the other columns, is a gap or a note.
            picked = [cells[i].strip() if i < len(cells) else "" for i in places]
            if picked[0][:1].isdigit() or any(picked[1:]):
                rows.append((reader.line_num, picked))
    if not places:
        raise InputError(
            f"{path}: no row has the columns {', '.join(COLUMNS)}; "
            "keep the header, and save the file as CSV in UTF-8"
        )
    return rows


def parse_number(cell: str, point: str) -> float | None:
    """`point` is the decimal mark. Thousands may be grouped by the other mark or by spaces."""
    group = r"[\s'\u2019" + ("," if point == "." else ".") + "]"
    whole = rf"\d*|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+{group}\d{{3}}"
    match = re.fullmatch(rf"\+?({whole})(?:[{point}](\d*))?([eE][-+]?\d{{1,2}})?", cell)
    if not match or not (match[1] or match[2]):
        return None
    digits = "".join(filter(str.isdigit, match[1]))
    return float(f"{digits}.{match[2] or 0}{match[3] or ''}")


def parse_row(path: Path, row: Row, point: str) -> list[float]:
    number, cells = row
    values = []
    for name, cell in zip(COLUMNS, cells, strict=True):
        value = parse_number(cell, point)
        problem = ""
        if value is None or not math.isfinite(value):
            problem = "which is not a number"
        elif name == "DataSize/B" and (value < 1 or not math.log2(value).is_integer()):
            problem = "which is not a power of two; save it with all its digits"
        elif name == "Blocks" and (value < 1 or not value.is_integer()):
            problem = "which is not a count"
        elif name == "CoreMaxTime/us" and not value:
            problem = "which has been rounded away; save it with all its digits"
        if problem or value is None:
            raise InputError(f"{path}:{number}: {name} is '{cell}', {problem}")
        values.append(value)
    return values


def parse_rows(path: Path, separator: str, rows: list[Row]) -> list[list[float]]:
    """One decimal mark must fit the whole file, and the other must not give other values."""
    readings: list[list[list[float]]] = []
    failures: list[tuple[int, InputError]] = []
    for point in ".,":
        values: list[list[float]] = []
        try:
            for row in rows:
                values.append(parse_row(path, row, point))
            readings.append(values)
        except InputError as error:
            failures.append((len(values), error))
    if not readings:
        raise max(failures, key=lambda failure: failure[0])[1]
    for (number, cells), first, last in zip(rows, readings[0], readings[-1], strict=True):
        if first != last and separator != ",":
            cell = next(cell for cell, a, b in zip(cells, first, last, strict=True) if a != b)
            raise InputError(
                f"{path}:{number}: the mark in '{cell}' may be a decimal point or group "
                "thousands; save the file with more decimals, or with commas between columns"
            )
    return readings[0]


def read_file(path: Path) -> list[Sample]:
    name = FILE_NAME.search(path.name.lower())
    if not name:
        raise InputError(
            f"{path}: the name does not give the engine and test; "
            "keep one such as udma_bw_put_float_0.csv"
        )
    if path.stat().st_size > FILE_BYTES_MOST:
        raise InputError(f"{path}: over 16 MiB, so it is not from the performance test")
    text = path.read_text("utf-8-sig", errors="replace")
    try:
        separator = find_separator(text)
        rows = find_rows(path, text, separator)
    except csv.Error as error:
        raise InputError(f"{path}: {error}; save the file as CSV in UTF-8") from error
    values = parse_rows(path, separator, rows)
    # MTE's names do not hold the metric, but only `lat` has no bandwidth.
    issue_only = name["test"] == "put" and not any(row[2] for row in values)
    test = ISSUE_ONLY if issue_only else name["test"]
    engine = name["engine"] or "mte"
    return [
        Sample(test, Line(engine, int(blocks)), int(size), bandwidth, time)
        for size, blocks, bandwidth, time in values
    ]


def read_folder(folder: Path) -> list[Sample]:
    samples: list[Sample] = []
    for path in sorted(folder.iterdir()):
        # Office programs and macOS leave hidden companions beside a file.
        if path.suffix.lower() != ".csv" or path.name.startswith((".", "~$")):
            continue
        if FILE_NAME.search(path.name.lower()):
            samples += read_file(path)
        else:
            warn(f"{path} is left out: its name is not like udma_bw_put_float_0.csv")
    return samples


def gather(samples: list[Sample], field: str) -> Curves:
    curves: Curves = {}
    for sample in sorted(samples, key=lambda s: (s.line.order(), s.size)):
        if value := getattr(sample, field):
            lines = curves.setdefault(sample.test, {})
            lines.setdefault(sample.line, defaultdict(list))[sample.size].append(value)
    return {test: curves[test] for test in [*TESTS, ISSUE_ONLY] if test in curves}


# ---- Drawing ----


def size_text(size: float) -> str:
    power = min(int(math.log2(size)) // 10, 3) if size >= 1 else 0
    return f"{size / 1024**power:g} {['B', 'KiB', 'MiB', 'GiB'][power]}"


def line_styles(curves: Curves) -> dict[Line, dict[str, Any]]:
    """The colour and marker give the engine; the dashes, or else the shade, give the count."""
    lines = sorted({line for panel in curves.values() for line in panel}, key=Line.order)
    styles = {}
    for line in lines:
        kin = [other for other in lines if other.engine == line.engine]
        rank, many = kin.index(line), len(kin) > len(DASHES)
        styles[line] = {
            "color": COLOURS[line.engine],
            "marker": MARKERS[line.engine],
            "linestyle": "-" if many else DASHES[rank],
            "markerfacecolor": "white" if rank and not many else COLOURS[line.engine],
            "alpha": 0.2 + 0.8 * rank / (len(kin) - 1) if many else 1,
        }
    return styles


def draw_panel(
    axes: Axes, panel: dict[Line, dict[int, list[float]]], styles: dict[Line, dict[str, Any]]
) -> None:
    for line, points in panel.items():
        sizes, values = list(points), list(points.values())
        medians = [statistics.median(each) for each in values]
        axes.plot(sizes, medians, label=line.label(), **styles[line])
        if any(len(each) > 1 for each in values):
            lows, highs = [min(each) for each in values], [max(each) for each in values]
            axes.fill_between(sizes, lows, highs, color=COLOURS[line.engine], alpha=0.12, lw=0)
    axes.grid(color="0.9", linewidth=0.6)


def scale_axes(axes: Axes, curves: Curves) -> None:
    """All panels share these axes."""
    sizes = [size for panel in curves.values() for points in panel.values() for size in points]
    low, high = int(math.log2(min(sizes))), int(math.log2(max(sizes)))
    step = math.ceil((high - low + 1) / 5)
    ticks = [2**exponent for exponent in range(low, high + 1, step)]
    axes.set_xscale("log", base=2)
    axes.set_xticks(ticks, [size_text(tick) for tick in ticks])
    axes.set_xticks([2**exponent for exponent in range(low, high + 1)], minor=True)
    axes.xaxis.set_minor_formatter("")
    axes.set_yscale("log")
    bottom, top = axes.get_ylim()
    if top / bottom < 100:  # or too few powers of ten would be in sight
        axes.set_ylim(10 ** math.floor(math.log10(bottom)), 10 ** math.ceil(math.log10(top)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")


def draw(curves: Curves, label: str, stem: Path) -> None:
    # Imported here, so that --help and --table need only Python itself.
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    pyplot.rcParams.update(
        {
            "font.size": 8,
            "axes.titlesize": 9,
            "xtick.labelsize": 7,
            "ytick.labelsize": 7,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.axisbelow": True,
            "lines.linewidth": 1.1,
            "lines.markersize": 3,
            "lines.markeredgewidth": 0.7,
            "pdf.fonttype": 42,  # publishers refuse the default, Type 3
        }
    )
    columns = 2 if len(curves) == 4 else min(len(curves), 3)
    rows = math.ceil(len(curves) / columns)
    # One column of a two-column page, or both.
    size = (3.5 if columns == 1 else 7.2, 2.3 * rows + 0.3)
    figure, grid = pyplot.subplots(
        rows, columns, figsize=size, sharex=True, sharey=True, squeeze=False, layout="constrained"
    )
    styles = line_styles(curves)
    handles = {}
    for axes, (test, panel) in zip(grid.flat, curves.items(), strict=False):
        draw_panel(axes, panel, styles)
        axes.set_title(test)
        axes.tick_params(labelbottom=True)
        handles.update({artist.get_label(): artist for artist in axes.get_lines()})
    for axes in grid.flat[len(curves) :]:
        axes.set_axis_off()
    scale_axes(grid.flat[0], curves)
    for axes in grid.flat[max(len(curves) - columns, 0) : len(curves)]:
        axes.set_xlabel("Size of each transfer")
    for axes in grid[:, 0]:
        axes.set_ylabel(label)
    figure.legend(
        handles=[handles[line.label()] for line in styles],
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncol=2 if columns == 1 else 4 if len(styles) < 9 else 5,
        frameon=False,
        handlelength=2.8,
    )
    for suffix in (".png", ".pdf"):
        figure.savefig(stem.with_suffix(suffix), dpi=300, bbox_inches="tight")
        print(f"Wrote {stem.with_suffix(suffix)}")
    pyplot.close(figure)


# ---- The report ----

FIGURES = {
    "bandwidth": ("bandwidth", "Bandwidth (GB/s)"),
    "latency": ("time", "Time per call (\N{MICRO SIGN}s)"),
}


def number_text(value: float) -> str:
    return f"{value:.{max(0, 3 - math.floor(math.log10(value)))}f}"


def table(panel: dict[Line, dict[int, list[float]]]) -> list[str]:
    rows = [["Size", *(line.label() for line in panel)], ["---:"] * (len(panel) + 1)]
    for size in sorted({size for points in panel.values() for size in points}):
        cells = [
            number_text(statistics.median(points[size])) if size in points else ""
            for points in panel.values()
        ]
        rows.append([size_text(size), *cells])
    return [f"| {' | '.join(row)} |" for row in rows]


def report(samples: list[Sample], with_figures: bool) -> str:
    text = [
        "# Performance test",
        "",
        "Each value is the median over the data types and issuing PEs that were measured.",
    ]
    if with_figures:
        text.append("A band in a figure spans their lowest and highest values.")
    for name, (field, label) in FIGURES.items():
        if curves := gather(samples, field):
            text += ["", f"## {label}"]
            if with_figures:
                text += ["", f"![{label} against size]({name}.png)"]
            for test, panel in curves.items():
                text += ["", f"### {test}", "", *table(panel)]
    return "\n".join(text) + "\n"


def warn(text: str) -> None:
    print(f"isomem_perfplot: {text}", file=sys.stderr)


def analyse(options: argparse.Namespace) -> None:
    source: Path = options.source
    samples = read_file(source) if source.is_file() else read_folder(source)
    if not samples:
        raise InputError(f"{source} holds no results; run a test such as udma_perftest first")
    if options.table:
        print(report(samples, with_figures=False), end="")
        return
    folder: Path = options.output or (source.parent if source.is_file() else source)
    folder.mkdir(parents=True, exist_ok=True)
    for name, (field, label) in FIGURES.items():
        if curves := gather(samples, field):
            draw(curves, label, folder / name)
    if options.report:
        (folder / "report.md").write_text(report(samples, with_figures=True), "utf-8")
        print(f"Wrote {folder / 'report.md'}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="isomem_perfplot", description=__doc__)
    parser.add_argument(
        "source", nargs="?", type=Path, default="output", help="a folder or one file [output]"
    )
    parser.add_argument("-o", "--output", type=Path, help="where to write [beside the files]")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--report", action="store_true", help="also write report.md")
    choice.add_argument("--table", action="store_true", help="only print the report's tables")
    options = parser.parse_args()
    try:
        analyse(options)
    except InputError as error:
        warn(str(error))
    except OSError as error:
        warn(f"{error.filename}: {error.strerror}")
    except ImportError as error:
        warn(
            f"{error}; install matplotlib for {sys.executable} "
            "(Debian's python3-matplotlib serves only /usr/bin/python3), "
            f"and run 'isomem_perfplot {options.source}'"
        )
    else:
        return 0
    return 1


if __name__ == "__main__":
    sys.exit(main())
