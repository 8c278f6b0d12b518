"""Runs every loom model, and shows that each one fails when its protocol is broken.

Each src/<part>/tests/loom_breaks.ini lists breaks of that part's models:

    [what goes wrong]
    file = event.rs         a path from the part's folder
    after = fn notify(      optional: the text is then the first one after this
    text = fence(SeqCst);   an expression, or whole statements that declare nothing
    broken =                what runs in its place
    fails = a_model ...     the models that must fail

White space is ignored in matching. All breaks go into one copy of the sources, each behind a switch
in the environment, so that one build serves the models and every break.

Usage: loom.py FOLDER [FILTER]. The copy is kept in FOLDER. Results are printed as by cargo.
"""

import configparser
import json
import os
import re
import resource
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SWITCH = "WEIR_LOOM_BREAK"
WATCHDOG_SECONDS = 600
IS_BROKEN = f"""
fn is_broken(switch: &str) -> bool {{
    static CHOSEN: std::sync::OnceLock<String> = std::sync::OnceLock::new();
    CHOSEN.get_or_init(|| std::env::var("{SWITCH}").unwrap_or_default()) == switch
}}
"""


@dataclass(frozen=True)
class Break:
    name: str
    switch: str
    part: str
    file: Path
    start: int
    end: int
    broken: str
    models: tuple[str, ...]

    def must_fail(self, model: str) -> list[str]:
        """Those of its `models` that name the test `model`."""
        path = model.split("::")
        return [name for name in self.models if (path[0], path[-1]) == (self.part, name)]


def report(name: str, passed: bool, details: str = "") -> bool:
    result = "ok\n" if passed else f"FAILED\n{details}\n"
    print(f"test {name} ... {result}", end="", flush=True)
    return passed


def find(text: str, source: str, start: int = 0) -> list[tuple[int, int]]:
    pattern = re.compile(r"\s*".join(map(re.escape, "".join(text.split()))))
    return [match.span() for match in pattern.finditer(source, start)]


def find_once(text: str, source: str) -> tuple[int, int]:
    spans = find(text, source)
    if len(spans) != 1:
        raise ValueError(f"`{text}` is there {len(spans)} times, not once")
    return spans[0]


def locate(row: configparser.SectionProxy, source: str) -> tuple[int, int]:
    if "after" not in row:
        return find_once(row["text"], source)
    spans = find(row["text"], source, find_once(row["after"], source)[1])
    if not spans:
        raise ValueError(f"`{row['text']}` is not there after `{row['after']}`")
    return spans[0]


def read_breaks() -> tuple[list[Break], bool]:
    """The breaks that fit the sources, and whether all did."""
    breaks: list[Break] = []
    all_fit = True
    for table in sorted(ROOT.glob("src/**/loom_breaks.ini")):
        rows = configparser.ConfigParser(interpolation=None, delimiters="=")
        rows.read(table, encoding="utf-8")
        for name in rows.sections():
            row, part = rows[name], table.relative_to(ROOT).parts[1]
            try:
                file = (ROOT / "src" / part / row["file"]).resolve()
                start, end = locate(row, file.read_text("utf-8"))
                # On one line, so that the copy keeps the line numbers.
                broken, models = row["broken"].replace("\n", " "), tuple(row["fails"].split())
            except (KeyError, OSError, ValueError) as error:
                all_fit = report(f"{part}: the break '{name}' fits the code", False, repr(error))
                continue
            breaks.append(Break(name, str(len(breaks)), part, file, start, end, broken, models))
    return breaks, all_fit


def with_switches(source: str, breaks: list[Break]) -> str:
    insertions: dict[int, str] = defaultdict(str)
    # The longer first, so that one break's text may lie inside another's.
    for each in sorted(breaks, key=lambda each: each.start - each.end):
        test = f'if crate::is_broken("{each.switch}")'
        insertions[each.start] += f"{test} {{ {each.broken} }} else {{ "
        insertions[each.end] = " }" + insertions[each.end]
    for at in sorted(insertions, reverse=True):
        source = source[:at] + insertions[at] + source[at:]
    return source


def write_copy(folder: Path, breaks: list[Break]) -> None:
    """Leaves unchanged files alone, so that cargo does not build again."""
    manifest = [ROOT / name for name in ("Cargo.toml", "Cargo.lock", "build.rs")]
    texts = {}
    for file in [*manifest, *ROOT.glob("src/**/*.rs")]:
        own = [each for each in breaks if each.file == file]
        texts[folder / file.relative_to(ROOT)] = with_switches(file.read_text("utf-8"), own)
    texts[folder / "src/lib.rs"] += IS_BROKEN
    for stale in set(folder.glob("src/**/*.rs")) - texts.keys():
        stale.unlink()
    for file, text in texts.items():
        if not file.exists() or file.read_text("utf-8") != text:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, "utf-8")


def build(folder: Path) -> str:
    """Returns the test program."""
    command = ["cargo", "test", "--locked", "--release", "--lib", "--no-run"]
    command.append("--message-format=json-render-diagnostics")
    cargo = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True)
    programs = [json.loads(line).get("executable") for line in cargo.stdout.splitlines()]
    return str(next(filter(None, programs)))


def list_models(program: str) -> list[str]:
    listing = subprocess.check_output([program, "--list", "loom"], text=True)
    return re.findall(r"^(.+): test$", listing, re.MULTILINE)


def check_coverage(models: list[str], breaks: list[Break], wanted: str) -> bool:
    faults = [
        f"no break makes {model} fail"
        for model in models
        if wanted in model and not any(each.must_fail(model) for each in breaks)
    ]
    for each in breaks:
        known = {name for model in models for name in each.must_fail(model)}
        unknown = set(each.models) - known
        faults += [f"{each.part} has no model {name}, for '{each.name}'" for name in unknown]
    return report("every model has a break", not faults, "\n".join(faults))


def check_model(program: str, model: str, applied: Break | None) -> bool:
    """Whole, the model must pass; broken, it must fail. It must never hang."""
    name = f"{model} fails if {applied.name}" if applied else model
    try:
        run = subprocess.run(
            [program, "--exact", "--nocapture", model],
            env={**os.environ, "RUST_BACKTRACE": "0", SWITCH: applied.switch if applied else ""},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=WATCHDOG_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return report(name, False, f"it had not ended after {WATCHDOG_SECONDS} s")
    # Indented, or the model's own result line would count as one of this script's.
    output = re.sub(r"(?m)^", "  ", run.stdout)
    if applied:
        return report(name, run.returncode != 0 and "panicked at" in output, output)
    return report(name, run.returncode == 0, output)


def main(folder: str, wanted: str = "") -> bool:
    breaks, all_fit = read_breaks()
    write_copy(Path(folder), breaks)
    program = build(Path(folder))
    models = list_models(program)
    is_covered = check_coverage(models, breaks, wanted)
    runs: list[tuple[str, Break | None]] = [(model, None) for model in models]
    runs += [(model, each) for model in models for each in breaks if each.must_fail(model)]
    # A model that fails often aborts, as its threads panic again while they unwind.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        checks = [pool.submit(check_model, program, *run) for run in runs if wanted in run[0]]
    return all_fit and is_covered and all(check.result() for check in checks)


if __name__ == "__main__":
    sys.exit(0 if main(*sys.argv[1:]) else 1)
