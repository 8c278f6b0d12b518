"""Writes the figures of some runs into the manual: `./run bench --publish FILE...`."""

import sys
from pathlib import Path

import plots
import results
import tables

ROOT = Path(__file__).resolve().parents[2]
FIGURES = ROOT / "docs/performance.md"


def publish(paths: list[Path]) -> None:
    runs = results.read(paths)
    pages = {page: tables.fill(page.read_text(), runs) for page in (FIGURES, ROOT / "README.md")}
    plots.draw(runs, FIGURES.parent)
    for page, text in pages.items():
        page.write_text(text)
    for omission in tables.omissions(pages[FIGURES], runs):
        print(f"warning: {FIGURES.relative_to(ROOT)} has {omission}", file=sys.stderr)


if __name__ == "__main__":
    try:
        publish([Path(argument) for argument in sys.argv[1:]])
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
