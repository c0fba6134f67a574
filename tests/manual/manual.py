"""Checks the manual's links, and runs its programs.

    manual.py text                 checks the links, and that each program can be run
    manual.py run BUILD SUFFIX...  runs the programs whose names end so, with the commands of BUILD

A page introduces a program with "This is `name.c`:" and a code block. If the name is a link, the
block must equal the linked file. The next block has the commands, and so has each later `console`
block that uses the program's name. A `console` block also shows what each command prints, where
"..." stands for any text. An `sh` block only has to succeed. Programs that follow each other share
their commands.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(?P<language>\w*)\n(?P<body>.*?)^```$", re.M | re.S)
INTRODUCTION = re.compile(r"This\s+is\s+\[?`(?P<name>[\w.]+)`(\]\((?P<link>[^)]+)\))?:\s*\Z")
WHOLE_PROGRAM = re.compile(r"\bmain\s*\(|\A(import|from) .*^ *print\(", re.M | re.S)
REPORT = re.compile(r"^(isomem|oshrun): ", re.M)
TIME_LIMIT = 100


class Mistake(Exception):
    """A page says something that is not so."""


@dataclass
class Example:
    page: Path
    files: dict[str, str] = field(default_factory=dict)
    commands: list[tuple[str, str | None]] = field(default_factory=list)  # each with its output

    @property
    def program(self) -> Path:
        return Path(list(self.files)[-1])

    def __str__(self) -> str:
        return f"{self.page.name}:{self.program}"


def commands_of(language: str, body: str) -> list[tuple[str, str | None]]:
    if language == "sh":
        return [(body, None)]
    return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", body, re.M)


def examples_of(page: Path) -> list[Example]:
    text = page.read_text("utf-8")
    found: list[Example] = []
    for block in BLOCK.finditer(text):
        language, body = block.groups()
        place = f"{page.name}:{len(text[: block.start()].splitlines()) + 1}"
        needs_commands = bool(found) and not found[-1].commands
        if named := INTRODUCTION.search(text, 0, block.start()):
            if named["link"] and (page.parent / named["link"]).read_text("utf-8") != body:
                raise Mistake(f"{place}: the block differs from {named['link']}")
            if not needs_commands:
                found.append(Example(page))
            found[-1].files[named["name"]] = body
        elif needs_commands:
            if language not in ("console", "sh"):
                raise Mistake(f"{place}: expected the commands that run {found[-1].program}")
            found[-1].commands += commands_of(language, body)
        elif language == "console":
            for example in reversed(found):
                if re.search(rf"^\$ .*\b{example.program.stem}\b", body, re.M):
                    example.commands += commands_of(language, body)
                    break
        elif WHOLE_PROGRAM.search(body):
            raise Mistake(f'{place}: introduce this program with "This is `NAME`:"')
    if found and not found[-1].commands:
        raise Mistake(f"{found[-1]}: no commands follow it")
    return found


def examples(*suffixes: str) -> list[Example]:
    return [one for page in PAGES for one in examples_of(page) if one.program.suffix in suffixes]


def without_lines(printed: str, shown: str) -> str | None:
    """What is left of the output without the lines shown, or None if it lacks one of them.

    PEs print in any order, and one may do so between another's text and its newline."""
    for line in sorted(shown.splitlines(), key=len, reverse=True):
        if line.strip() != "...":
            pattern = ".*".join(map(re.escape, line.split("...")))
            printed, count = re.subn(pattern, "", printed, count=1)
            if not count:
                return None
    return "" if "..." in map(str.strip, shown.splitlines()) else printed.strip()


def is_as_shown(shown: str | None, status: int, output: str, errors: str) -> bool:
    if shown is None:
        return status == 0
    if not REPORT.search(shown):
        return status == 0 and without_lines(output, shown) == ""
    # Any PE may be the one to report, others may add to it, and times vary.
    varying = re.compile(r"(?<=PE )\d+|(?<=thread )\d+|[\d.]+(?= s\b)")
    return without_lines(varying.sub("N", output + errors), varying.sub("N", shown)) is not None


def outcome_of(command: str, folder: str, environment: Mapping[str, str]) -> tuple[int, str, str]:
    process = subprocess.Popen(
        ["bash", "-e", "-o", "pipefail", "-c", command],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    try:
        output, errors = process.communicate(timeout=TIME_LIMIT)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise Mistake(f"`{command}` did not end within {TIME_LIMIT} s") from None
    return process.returncode, output, errors


def run(example: Example, build: Path, settings: Mapping[str, str]) -> None:
    """Runs it in a folder that looks like the top of the source tree."""
    environment = {**os.environ, "PATH": f"{build / 'bin'}:{os.environ['PATH']}", **settings}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "build").symlink_to(build)
        Path(folder, "examples").symlink_to(ROOT / "examples")
        for name, text in example.files.items():
            Path(folder, name).write_text(text, "utf-8")
        # What a program with a race prints is only likely, so it gets several tries.
        is_wrong = any(REPORT.search(shown or "") for _, shown in example.commands)
        for command, shown in example.commands:
            for _ in range(3 if is_wrong else 1):
                status, output, errors = outcome_of(command, folder, environment)
                if is_as_shown(shown, status, output, errors):
                    break
            else:
                raise Mistake(
                    f"{example}: $ {command}\nThe page shows:\n{shown or ''}"
                    f"It gave status {status}, and printed:\n{output}{errors}"
                )


def prose_of(page: Path) -> str:
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors_of(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page: Path) -> Iterator[str]:
    for link in re.findall(r"\]\(([^)]*)\)", re.sub(r"`[^`]*`", "", prose_of(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if "://" in link:
            continue
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield f"{page.name}: the link to {link} leads nowhere"


def main(mode: str, build: str = "", *suffixes: str) -> int:
    mistakes: list[str] = []
    if mode == "text":
        for page in PAGES:
            mistakes += broken_links(page)
            try:
                examples_of(page)
            except Mistake as mistake:
                mistakes.append(str(mistake))
    else:
        if not (chosen := examples(*suffixes)):
            mistakes.append(f"the manual has no program that ends in {suffixes}")
        for example in chosen:
            print(example, flush=True)
            try:
                run(example, Path(build).resolve(), {})
            except Mistake as mistake:
                mistakes.append(str(mistake))
    print(*mistakes, sep="\n")
    return bool(mistakes)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
