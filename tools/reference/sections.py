"""Doxygen's input filter: prints a header with its plain comments made into documentation.

The headers are written to be read as they are, so they have no markup. Here the banners of weir.h
become the main page and nested groups, and any other header's opening comment describes its file.
"""

import re
import sys
from pathlib import Path

BANNER = re.compile(r"^/\* ([=-])\1+\n(.*?)^ \* \1+ \*/\n", re.M | re.S)
OPENING = re.compile(r"\A(?:/\*.*?\*/|(?://[^\n]*\n)+)", re.S)


def prose(comment: str) -> str:
    """The text of a comment, in which indented lines keep their layout."""
    text = re.sub(r"^(/\*| \*|//) ?|\*/$", "", comment, flags=re.M)
    return re.sub(r"(^  .*\n)+", "\\\\verbatim\n\\g<0>\\\\endverbatim\n", text, flags=re.M)


def with_groups(header: str) -> str:
    licence, _, rules, preamble, *sections = BANNER.split(header)
    text = f"{licence}/** \\file */\n/** \\mainpage The rules of every call\n{prose(rules)} */\n"
    text += f"/** \\defgroup macros Versions and macros\n@{{ */\n{preamble}/** @}} */\n"
    parent = ""
    for rule, banner, code in zip(sections[::3], sections[1::3], sections[2::3], strict=True):
        title, _, details = prose(banner).partition("\n")
        group = re.sub(r"\W+", "_", title.lower())
        if rule == "=":
            parent = f"\\ingroup {group}"
        place = parent if rule == "-" else ""
        text += f"/** \\defgroup {group} {title}\n{place}\n{details}\n@{{ */\n{code}/** @}} */\n"
    return text


def with_description(header: str) -> str:
    def describe(opening: re.Match[str]) -> str:
        return "/** \\file\n" + re.sub(r"SPDX.*\n+", "", prose(opening[0])) + " */\n"

    return OPENING.sub(describe, header)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    convert = with_groups if path.name == "weir.h" else with_description
    sys.stdout.write(convert(path.read_text()))
