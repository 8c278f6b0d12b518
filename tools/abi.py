"""Compares the C ABI with abi/baseline.txt. It may grow; any other change is refused.

The ABI is a list of facts, one a line, as clang reads them from weir.h and the adapters' C headers.
That the libraries export exactly these functions is tested in build_tests/test_libraries.py.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
HEADING = """\
# Weir's C ABI on 64-bit Linux. `./run abi` writes this file, and `./run test abi` holds the headers
# to it. See docs/compatibility.md.
"""
MACRO = re.compile(r"^#define (WEIR_(?!VERSION)\w+)(\(.*?\))? (.+)$", re.M)

# From a name, such as "field weir_edge.to", to what must stay true of it.
Facts = dict[str, str]
Node = dict[str, Any]


class Headers:
    """The C headers of the tree at `root`, as one unit."""

    def __init__(self, root: Path) -> None:
        paths = [root / "include" / "weir.h", *sorted(root.glob("adapters/*/include/weir/*.h"))]
        self.source = "".join(f'#include "{path}"\n' for path in paths)
        mpi = subprocess.check_output(["mpicc", "--showme:incdirs"], text=True).split()
        self.includes = [f"-I{root / 'include'}", *(f"-isystem{folder}" for folder in mpi)]

    def clang(self, *options: str, code: str = "") -> str:
        command = ["clang", "-std=c11", *self.includes, *options, "-x", "c", "-"]
        return subprocess.check_output(command, input=self.source + code, text=True)

    def evaluate(self, sizes: list[str]) -> Iterator[int]:
        prints = "".join(f'printf("%zu\\n", {size});\n' for size in sizes)
        with tempfile.TemporaryDirectory() as folder:
            program = f"{folder}/sizes"
            self.clang("-o", program, code=f"#include <stdio.h>\nint main(void) {{\n{prints}}}\n")
            return map(int, subprocess.check_output([program], text=True).split())


def type_of(node: Node) -> str:
    return str(node["type"]["qualType"]).replace("struct ", "")


def struct_facts(headers: Headers, structs: dict[str, list[Node]]) -> Facts:
    sizes = []
    for name, fields in structs.items():
        sizes.append(f"sizeof({name})")
        for field in fields:
            sizes += [
                f"offsetof({name}, {field['name']})",
                f"sizeof((({name}*)0)->{field['name']})",
            ]
    numbers = headers.evaluate(sizes)
    facts = {}
    for name, fields in structs.items():
        facts[f"struct {name}"] = f"{next(numbers)} bytes"
        for field in fields:
            place = f"{next(numbers)}+{next(numbers)}"
            facts[f"field {name}.{field['name']}"] = f"{place} {type_of(field)}"
    return facts


def read_headers(root: Path) -> Facts:
    headers = Headers(root)
    facts, structs = {}, {}
    for name, parameters, value in MACRO.findall(headers.clang("-E", "-dM")):
        if parameters:
            facts[f"macro {name}"] = f"takes {parameters.count(',') + 1}"
        else:
            facts[f"constant {name}"] = value
    for node in json.loads(headers.clang("-fsyntax-only", "-Xclang", "-ast-dump=json"))["inner"]:
        name = node.get("name", "")
        if not name.startswith("weir_"):
            continue
        if node["kind"] == "FunctionDecl":
            facts[f"function {name}"] = type_of(node)
        elif node["kind"] == "TypedefDecl":
            facts[f"type {name}"] = "a struct" if type_of(node) == name else type_of(node)
        elif node.get("completeDefinition"):
            structs[name] = [inner for inner in node["inner"] if inner["kind"] == "FieldDecl"]
        elif node["kind"] != "RecordDecl":
            sys.exit(f"error: {name} is a {node['kind']}, which this check cannot record")
    return dict(sorted(facts.items())) | struct_facts(headers, dict(sorted(structs.items())))


def numbers_in(fact: str) -> list[int]:
    """A struct's size, or a field's offset and size."""
    return [int(number) for number in fact.split()[0].split("+")]


def fields_of(facts: Facts, struct: str) -> Facts:
    return {name: fact for name, fact in facts.items() if name.startswith(f"field {struct}.")}


def growing_structs(facts: Facts) -> list[str]:
    return re.findall(r"^field (\w+)\.struct_size$", "\n".join(facts), re.M)


def flaws(facts: Facts) -> Iterator[str]:
    """What would keep a struct from growing later."""
    for struct in growing_structs(facts):
        end = max(sum(numbers_in(fact)) for fact in fields_of(facts, struct).values())
        if [end] != numbers_in(facts[f"struct {struct}"]):
            yield f"struct {struct} has tail padding, where a later field would read rubbish"
        for name, fact in facts.items():
            if name.startswith("field ") and re.search(rf" {struct}( ?\[.*)?$", fact):
                yield f"{name} holds a {struct} by value, which then cannot grow"


def breaks(old: Facts, new: Facts) -> Iterator[str]:
    may_change = set()
    for struct in growing_structs(old):
        # A struct that shrinks has lost or changed a field, which is reported.
        may_change.add(f"struct {struct}")
        [size] = numbers_in(old[f"struct {struct}"])
        before = fields_of(old, struct)
        reserved = {tuple(numbers_in(before[n])): n for n in before if ".reserved" in n}
        for name, fact in fields_of(new, struct).items():
            offset, length = numbers_in(fact)
            if name in before or offset >= size:
                continue
            if (offset, length) in reserved:
                may_change.add(reserved[offset, length])
            else:
                yield f"{name} is new, but lies within the {size} bytes of released programs"
    for name, fact in old.items():
        if new.get(name) != fact and name not in may_change:
            yield f"{name} was '{fact}', and is " + (f"'{new[name]}'" if name in new else "gone")


def read_baseline(path: Path) -> Facts:
    lines = [line for line in path.read_text().splitlines() if not line.startswith("#")]
    return dict(line.split(": ", 1) for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=ROOT, help="the tree to check")
    parser.add_argument("--update", action="store_true", help="record what has been added")
    arguments = parser.parse_args()
    baseline = arguments.root / "abi" / "baseline.txt"
    if not baseline.exists() and not arguments.update:
        sys.exit(f"error: {baseline} is missing")

    old = read_baseline(baseline) if baseline.exists() else {}
    new = read_headers(arguments.root.resolve())
    if problems := [*breaks(old, new), *flaws(new)]:
        sys.exit("\n".join(f"error: {problem}" for problem in problems))
    for name in new:
        if old and name not in old:
            print(f"added: {name}")
    if arguments.update:
        baseline.parent.mkdir(exist_ok=True)
        baseline.write_text(HEADING + "".join(f"{name}: {fact}\n" for name, fact in new.items()))


if __name__ == "__main__":
    main()
