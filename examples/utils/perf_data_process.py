#!/usr/bin/env python3
"""Draws the plots and the report of the performance test's CSV files, with isomem_perfplot."""

import argparse
import os
import sys
from pathlib import Path

PLOTTER = Path(__file__).resolve().parents[2] / "cmd/perftest/perfplot.py"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-d", "--dir", default="output", help="the folder of the files [output]")
    parser.add_argument("--no-markdown", action="store_true", help="leave the report out")
    options = parser.parse_args()
    report = [] if options.no_markdown else ["--report"]
    os.execv(sys.executable, [sys.executable, str(PLOTTER), *report, "--", options.dir])


if __name__ == "__main__":
    main()
