"""Usage: licences.py FOLDER [PROGRAM...]

Copies into FOLDER the licences of all that is compiled into the library, and into each PROGRAM,
which is the folder of a crate. Those are the crates that they use, and Rust's standard library.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NOTICE = re.compile(r"licen[cs]e|copying|copyright|notice|unlicense", re.I)
# Later toolchains have the first two, and earlier ones the rest.
RUST_NOTICES = ["COPYRIGHT-library.html", "licenses/*", "COPYRIGHT", "LICENSE-*"]


def output(command: str, folder: Path = ROOT) -> str:
    return subprocess.check_output(command.split(), cwd=folder, text=True).strip()


def crates(folder: Path) -> dict[str, list[Path]]:
    host = output("rustc --print host-tuple")
    tree = output("cargo tree --locked --edges normal,no-proc-macro --prefix none", folder)
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()[1:]}
    metadata = output(
        f"cargo metadata --locked --format-version 1 --filter-platform {host}", folder
    )
    return {
        f"{crate['name']}-{crate['version']}": [
            path
            for path in Path(crate["manifest_path"]).parent.iterdir()
            if NOTICE.match(path.name) and path.is_file()
        ]
        for crate in json.loads(metadata)["packages"]
        if (crate["name"], f"v{crate['version']}") in linked
    }


def standard_library() -> dict[str, list[Path]]:
    folder = Path(output("rustc --print sysroot")) / "share" / "doc" / "rust"
    paths = [path for pattern in RUST_NOTICES for path in folder.glob(pattern)]
    # The folder of licences serves the whole toolchain; the library's own list names its share.
    summary = "".join(path.read_text() for path in paths if path.suffix == ".html")
    paths = [path for path in paths if path.parent == folder or path.stem in summary]
    return {f"rust-std-{output('rustc --version').split()[1]}": paths}


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    notices = crates(ROOT) | standard_library()
    for program in sys.argv[2:]:
        notices |= crates(Path(program))
    for name, paths in notices.items():
        if not paths:
            sys.exit(f"error: found no licence file of {name}, so it cannot be packaged")
        folder = Path(sys.argv[1]) / name
        folder.mkdir(parents=True, exist_ok=True)
        for path in paths:
            shutil.copyfile(path, folder / path.name)


if __name__ == "__main__":
    main()
