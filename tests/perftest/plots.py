"""isomem_perfplot on files as the performance test and spreadsheets write them.

The one argument is the folder of the built commands."""

import importlib.util
import os
import socket
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BIN = Path(sys.argv.pop(1))
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
NAME = "udma_bw_put_float_0.csv"
HEADER = (
    "DataSize/B,Npus,Blocks,UBsize/KB,Bandwidth/GB/s,CoreMaxTime/us,SingleCoreTime/us,"
    "Bandwidth/GiB/s(1024)\n"
)
PLAIN = HEADER + "8,2,1,16,0.64,0.0125,0.0125,0.596\n67108864,2,1,16,16.384,4096,4096,15.259\n"
SEMICOLONS = HEADER.replace(",", ";")


class Plots(unittest.TestCase):
    def free_address(self) -> str:
        """Gives a port that stays bound, so that no other test gets it."""
        holder = socket.socket()
        self.addCleanup(holder.close)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{holder.getsockname()[1]}"

    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def run_here(self, *command: str | Path) -> subprocess.CompletedProcess[str]:
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        return subprocess.run(
            command,
            cwd=self.folder,
            env=os.environ | {"PATH": path, "BUILD": str(BIN.parent)},
            capture_output=True,
            text=True,
        )

    def table(self, text: str, encoding: str = "utf-8") -> subprocess.CompletedProcess[str]:
        (self.folder / NAME).write_bytes(text.encode(encoding))
        return self.run_here(BIN / "isomem_perfplot", ".", "--table")

    def test_saved_again_it_reads_the_same(self) -> None:
        expected = self.table(PLAIN).stdout
        for row in ["8 B | 0.6400", "64 MiB | 16.38", "8 B | 0.01250", "64 MiB | 4096"]:
            self.assertIn(f"| {row} |", expected)
        for text in [
            "\ufeff" + PLAIN.replace("\n", "\r\n"),
            PLAIN.replace(",", ";").replace(".", ","),
            PLAIN.replace(",", "\t").lower(),
            PLAIN.replace(",", ";").replace("Npus", "PEs, in all"),
            PLAIN.replace("Npus", "PEs; in all"),
            PLAIN.replace(",", " | "),
            PLAIN.replace(",", "|").replace("Npus", "PEs, in all"),
            '"' + PLAIN.replace(",", '","').replace("\n", '"\n"')[:-1],
            "sep=,\nMy run,,,\n\n" + PLAIN.replace("\n", ",,\n,,,\n") + "See the log\n",
            PLAIN.replace("67108864", '"67,108,864"').replace("4096", '"4,096.00"'),
            PLAIN.replace("0.0125", "1.25E-02"),
            SEMICOLONS + "8;2;1;16;0,64;0,0125;;\n67.108.864;2;1;16;16,384;4.096;;\n",
            "CoreMaxTime/us, Blocks, Bandwidth/GB/s, DataSize/B\n"
            "4096, 1, 16.384, 67108864\n.0125, 1.0, 0.64, 8",
        ]:
            with self.subTest(text):
                self.assertEqual(self.table(text).stdout, expected)

    def test_what_cannot_be_read_is_named(self) -> None:
        for text, encoding, words in [
            (PLAIN.replace("0.64", "#DIV/0!"), "utf-8", ":2: Bandwidth/GB/s is '#DIV/0!'"),
            (PLAIN.replace("67108864", "6.71E+07"), "utf-8", ":3: DataSize/B is '6.71E+07'"),
            (PLAIN.replace("0.0125", "0.00"), "utf-8", "rounded away"),
            (PLAIN[:-30], "utf-8", ":3: "),
            (SEMICOLONS + "8;2;1;16;1.234;2.500;;\n", "utf-8", "'1.234' may be a decimal point"),
            (PLAIN.replace("Npus", "Blocks"), "utf-8", "appears twice"),
            (PLAIN.replace("Blocks", "QPs"), "utf-8", "keep the header"),
            (PLAIN, "utf-16", "UTF-8"),
            (HEADER, "utf-8", "holds no results"),
        ]:
            with self.subTest(text):
                result = self.table(text, encoding)
                self.assertEqual((result.returncode, result.stdout), (1, ""))
                self.assertIn(words, result.stderr)
        self.assertIn("No such file", self.run_here(BIN / "isomem_perfplot").stderr)

    def test_a_line_for_each_engine_test_and_count(self) -> None:
        for name, row in {
            "udma_bw_put_int8_0.csv": "8,2,1,16,2,1,1,1",
            "udma_bw_put_char_0 (1).CSV": "8,2,1,16,9,1,1,1",
            "udma_bw_put_float_qp4_0.csv": "8,2,4,16,3,1,1,1",
            "bi_put_float_1.csv": "8,2,32,16,4,1,1,1",
            "put_float_0.csv": "8,2,2,16,0,5,5,0",
            "notes.csv": "",
        }.items():
            (self.folder / name).write_text(HEADER + row)
        result = self.table(PLAIN)
        rule = "| ---: | ---: |"
        for words in [
            f"### put\n\n| Size | UDMA, 1 QP | UDMA, 4 QPs |\n{rule} ---: |\n| 8 B | 2.000 | 3.000",
            f"### bi_put\n\n| Size | MTE, 32 blocks |\n{rule}\n| 8 B | 4.000 |",
            f"### put, issue only\n\n| Size | MTE, 2 blocks |\n{rule}\n| 8 B | 5.000 |",
        ]:
            self.assertIn(words, result.stdout)
        self.assertIn("notes.csv is left out", result.stderr)

    def test_without_matplotlib_it_says_what_to_install(self) -> None:
        (self.folder / NAME).write_text(PLAIN)
        result = self.run_here(sys.executable, "-I", "-S", BIN / "isomem_perfplot", ".")
        self.assertEqual(result.returncode, 1)
        self.assertIn("python3-matplotlib", result.stderr)

    @unittest.skipUnless(importlib.util.find_spec("matplotlib"), "matplotlib is not installed")
    def test_a_run_ends_in_plots_and_a_report(self) -> None:
        options = ["-ipport", self.free_address(), "--exponent-range", "3", "6", "-a", "md"]
        result = self.run_here(BIN / "sdma_perftest", *options)
        self.assertEqual(result.returncode, 0, result.stderr)
        report = (self.folder / "output/report.md").read_text("utf-8")
        self.assertIn("| Size | SDMA, 1 QP |", report)
        for name in ["bandwidth", "latency"]:
            self.assertIn(f"({name}.png)", report)
            for kind, magic in {"png": b"\x89PNG", "pdf": b"%PDF"}.items():
                self.assertEqual((self.folder / f"output/{name}.{kind}").read_bytes()[:4], magic)

    @unittest.skipUnless(importlib.util.find_spec("matplotlib"), "matplotlib is not installed")
    def test_the_scripts_of_the_examples_measure_and_draw(self) -> None:
        run = EXAMPLES / "shmem_perftest/udma_perftest/run.sh"
        result = self.run_here(
            "bash", run, "-ipport", self.free_address(), "-e", "10", "-a", "plot"
        )
        self.assertIn("[SUCCESS] udma_perftest done in pe 1", result.stdout)
        for options, has_report in [(["--no-markdown"], False), ([], True)]:
            (self.folder / "output/bandwidth.png").unlink()
            script = EXAMPLES / "utils/perf_data_process.py"
            result = self.run_here(script, "-d", "output", *options)
            self.assertEqual(result.returncode, 0, result.stderr)
            self.assertTrue((self.folder / "output/bandwidth.png").exists())
            self.assertEqual((self.folder / "output/report.md").exists(), has_report)


unittest.main()
