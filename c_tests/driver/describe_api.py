"""Writes the tables of api.h: describe_api.py WEIR_H OUTPUT_C.

The header is generated, so its form is regular. It is read as text because only its comments say
which integers are booleans. A type that is not understood stops the build.
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

DOC = r"((?:^ *///.*\n)*)"
NUMBER = re.compile(r"u?int\d+_t|size_t|double")
# Weir reads these through a pointer that is not const, since it takes their body.
TAKEN = {"weir_message *message", "weir_body *body", "weir_packet *packet"}


@dataclass
class Item:
    type: str
    name: str
    doc: str = ""
    length: str = ""

    @property
    def declaration(self) -> str:
        return f"{self.type}{'' if self.type.endswith('*') else ' '}{self.name}{self.length}"

    @property
    def pointee(self) -> str:
        return re.sub(r"^const | ?(const )?\*$", "", self.type)


def parse_item(declaration: str, doc: str = "") -> Item:
    match = re.fullmatch(r"(.+?) ?\b(\w+)(\[\w+\])?", declaration.strip())
    if not match:
        sys.exit(f"cannot read the declaration '{declaration}'")
    return Item(match[1], match[2], doc, match[3] or "")


def parse_parameters(text: str, doc: str = "") -> list[Item]:
    return [] if text == "void" else [parse_item(each, doc) for each in text.split(",")]


class Header:
    def __init__(self, text: str) -> None:
        text = re.sub(r"/\*.*?\*/", "", text, flags=re.S)
        text = re.sub(r"^#(.*\\\n)*.*", "", text, flags=re.M)
        self.handles = set(re.findall(r"typedef struct (\w+) \1;", text))
        self.integers = {
            name: base for base, name in re.findall(r"typedef (u?int\d+_t) (\w+);", text)
        }
        self.structs = {
            name: [parse_item(field, doc) for doc, field in re.findall(DOC + r"^(.+);", body, re.M)]
            for name, body in re.findall(r"typedef struct (\w+) \{\n(.*?)\n\}", text, re.S)
        }
        self.callbacks = {
            name: (result, parse_parameters(parameters))
            for result, name, parameters in re.findall(r"typedef (\w+) \(\*(\w+)\)\(([^)]*)", text)
        }
        function = DOC + r"^(\w[\w *]*?)\s*\b(weir_\w+)\(([^)]*)\);"
        self.functions = {
            name: (result, parse_parameters(parameters, doc))
            for doc, result, name, parameters in re.findall(function, text, re.M)
        }

    def kind(self, item: Item) -> str:
        if item.name == "struct_size":
            return "STRUCT_SIZE"
        if item.length:
            return "BYTES"
        if item.type in self.callbacks:
            return "CALLBACK"
        if item.type in self.structs:
            return "NESTED"
        if item.type in self.integers or NUMBER.fullmatch(item.type):
            return "CHOICE" if self.is_choice(item) else "NUMBER"
        if not item.type.endswith("*"):
            sys.exit(f"the type of '{item.declaration}' is unknown")
        if item.type == "const char *":
            return "TEXT"
        if item.pointee == "void":
            return "HOST_POINTER"
        if item.pointee in self.handles:
            return "HANDLE"
        return "INPUT" if "const " in item.type or item.declaration in TAKEN else "OUTPUT"

    def is_choice(self, item: Item) -> bool:
        if item.type != "uint32_t":
            return self.integers.get(item.type) == "uint32_t"
        words = r"(?i)\bboolean\b|\bwhether\b|Must be 0|_ constant\."
        return item.name == "reserved" or bool(re.search(words, item.doc))


class Tables:
    def __init__(self, header: Header) -> None:
        self.header = header
        self.lines = ['#include "api.h"']
        self.described: set[str] = set()
        self.callbacks: list[str] = []

    def declare(self, name: str, items: list[Item]) -> None:
        fields = "".join(f"{item.declaration}; " for item in items) or "char none; "
        self.lines.append(f"typedef struct {{ {fields}}} {name};")

    def layout(self, c_type: str, owner: str, items: list[Item]) -> str:
        if c_type not in self.described:
            self.described.add(c_type)
            rows = "".join(self.row(c_type, owner, item) for item in items) or "{0}"
            self.lines += [
                f"static const api_item {c_type}_items[] = {{{rows}}};",
                f'static const api_layout {c_type}_layout = {{"{owner}", sizeof({c_type}), '
                f"__alignof__({c_type}), {len(items)}, {c_type}_items}};",
            ]
        return f"&{c_type}_layout"

    def row(self, c_type: str, owner: str, item: Item) -> str:
        kind, path = self.header.kind(item), f"{owner}.{item.name}"
        target = self.target(c_type, owner, item) if kind in ("INPUT", "OUTPUT", "NESTED") else 0
        handle_type = f'"{item.pointee}"' if kind == "HANDLE" else 0
        stub = self.stub(path, item) if kind == "CALLBACK" else 0
        return (
            f'\n    {{"{item.name}", "{path}", API_{kind}, offsetof({c_type}, {item.name}), '
            f"sizeof((({c_type}*)0)->{item.name}), {target}, {handle_type}, {stub}}},"
        )

    def target(self, c_type: str, owner: str, item: Item) -> str:
        if item.pointee in self.header.structs:
            return self.layout(item.pointee, item.pointee, self.header.structs[item.pointee])
        # Any other pointer is to one element.
        element = Item(item.pointee, item.name)
        self.declare(f"{c_type}_{item.name}", [element])
        return self.layout(f"{c_type}_{item.name}", owner, [element])

    def stub(self, path: str, item: Item) -> str:
        result, parameters = self.header.callbacks[item.type]
        name, context = f"stub_{path.replace('.', '_')}", parameters[0].name
        lendable = self.header.handles | {"weir_packet"}
        lent = [f'"{it.pointee}", (void*){it.name}' for it in parameters if it.pointee in lendable]
        body = [f"(void){it.name};" for it in parameters]
        # What it has to make, a block or a state, is its context.
        body += [f"*{it.name} = {context};" for it in parameters if it.type == "void **"]
        body.append(f'api_callback_ran("{path}", {context}, {lent[0] if lent else "0, 0"});')
        body.append("" if result == "void" else "return 0;")
        signature = ", ".join(it.declaration for it in parameters)
        self.lines.append(f"static {result} {name}({signature}) {{ {' '.join(body)} }}")
        self.callbacks.append(path)
        return f"(void (*)(void)){name}"

    def function(self, name: str, result: str, parameters: list[Item]) -> str:
        self.declare(f"{name}_arguments", parameters)
        layout = self.layout(f"{name}_arguments", name, parameters)
        call = f"{name}({', '.join(f'it->{each.name}' for each in parameters)})"
        has_status = result == "weir_status"
        self.lines.append(
            f"static weir_status call_{name}(void* arguments) {{ {name}_arguments* it = arguments; "
            f"(void)it; return {call if has_status else f'(void){call}, WEIR_OK'}; }}"
        )
        return f'\n    {{"{name}", {layout}, {int(has_status)}, call_{name}}},'

    def source(self) -> str:
        rows = [self.function(name, *rest) for name, rest in self.header.functions.items()]
        paths = "".join(f'\n    "{path}",' for path in self.callbacks)
        ending = [
            f"const api_function api_functions[] = {{{''.join(rows)}}};",
            f"const size_t api_function_count = {len(rows)};",
            f"const char* const api_callbacks[] = {{{paths} 0}};\n",
        ]
        return "\n".join(self.lines + ending)


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(Tables(Header(Path(sys.argv[1]).read_text())).source())
