"""The forms that a text file comes in."""

import re

import pytest

from support import REFERENCE, SENTENCES, embed, run, text

NAMES = ["word", "accents", "scripts"]
READ_BYTES = 64 << 10


def test_embeddings_match_the_reference(tmp_path):
    names = [name for name in REFERENCE if name not in ("markup", "blank")]
    lines = [re.sub(r"[\r\n]", " ", text(name)) + "\n" for name in names]
    embed(tmp_path, "".join(lines).encode()).assert_has(dict(enumerate(names, 1)))


@pytest.mark.parametrize(
    ("encoding", "mark", "newline", "end"),
    [
        ("utf-8", "", "\n", ""),
        ("utf-8", "", "\r\n", "\r\n"),
        ("utf-8", "", "\r", "\r"),
        ("utf-8", "\ufeff", "\r\n", ""),
        ("utf-16-le", "\ufeff", "\r\n", "\r\n"),
        ("utf-16-be", "\ufeff", "\n", ""),
        ("utf-32-le", "\ufeff", "\n", "\n"),
        ("utf-32-be", "\ufeff", "\n", "\n"),
    ],
)
def test_encodings_and_line_ends(tmp_path, encoding, mark, newline, end):
    data = (mark + newline.join(map(text, NAMES)) + end).encode(encoding)
    result = embed(tmp_path, data)
    result.assert_has(dict(enumerate(NAMES, 1)))
    assert "lines 3," in result.log


def test_blank_lines_are_counted_and_left_out(tmp_path):
    result = embed(
        tmp_path, f"\n{text('word')}\n \t\n\u00a0\u3000\n{text('question')}\n\n".encode()
    )
    result.assert_has({2: "word", 5: "question"})
    assert "lines 6, embedded 2, blank 4, not valid 0" in result.log


@pytest.mark.parametrize("data", [b"", b"\xef\xbb\xbf", b"\xff\xfe"])
def test_a_file_without_lines_gives_an_empty_file(tmp_path, data):
    (tmp_path / "out").write_text("earlier output")
    assert run("-", tmp_path / "out", data=data).status == 0
    assert (tmp_path / "out").read_text() == ""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_characters_and_line_ends_may_straddle_a_read(tmp_path, encoding):
    data = "\ufeff".encode(encoding)
    unit = len(" ".encode(encoding))
    for ending in ["\U0001f600\n", "x\r\n"]:
        # The ending's first one or two units are the last of a read.
        inside = unit * (2 if "\r" in ending else 1)
        spaces = (-len(data) - inside) % READ_BYTES // unit
        data += (" " * spaces + ending).encode(encoding)
    straddling = embed(tmp_path, data + "Hello".encode(encoding))
    assert len(straddling.records) == 3
    assert straddling.output == embed(tmp_path, "\U0001f600\nx\nHello".encode()).output


def test_invalid_utf8_is_reported_and_the_rest_goes_on(tmp_path):
    bad = [b"caf\xe9", b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"a\0b"]
    data = b"\n".join([*bad, b"Hello", b"cut \xe2\x82", b"Hello", b"cut \xf0\x9f"])
    wrong = "not valid UTF-8"
    expected = [wrong, wrong, wrong, wrong, "NUL", "word", wrong, "word", wrong]
    embed(tmp_path, data).assert_has(dict(enumerate(expected, 1)))


def test_invalid_utf16_is_reported_and_the_rest_goes_on(tmp_path):
    data = "\ufeffa\ud83d\nHello\n\ude00b\nHello\n".encode("utf-16-le", "surrogatepass") + b"x"
    wrong = "not valid UTF-16LE"
    embed(tmp_path, data).assert_has({1: wrong, 2: "word", 3: wrong, 4: "word", 5: wrong})


def test_valid_text_that_looks_like_a_mark_or_a_bad_byte_is_text(tmp_path):
    lines = "+/v8 a+b\nHello \ufffd\n"
    result = embed(tmp_path, lines.encode())
    assert (result.status, len(result.records)) == (0, 2)
    assert result.output == embed(tmp_path, lines.encode("utf-16")).output


def test_utf16_without_a_mark_is_not_taken_for_text(tmp_path):
    result = embed(tmp_path, "Hello\nHello".encode("utf-16-le"))
    result.assert_has({1: "byte-order mark", 2: "byte-order mark"})


def test_a_long_line_is_cut_between_characters_and_checked_to_its_end(tmp_path):
    long = text("truncated").encode()
    lines = [long + b" " + b"x" * shift + "€".encode() * 50_000 for shift in range(3)]
    lines += [lines[0] + b"\xff", b" " * 200_000 + b"Hello"]
    expected = ["truncated"] * 3 + ["not valid UTF-8", "word"]
    embed(tmp_path, b"\n".join(lines)).assert_has(dict(enumerate(expected, 1)))


def test_lines_are_batched_and_keep_their_order_and_their_numbers(tmp_path):
    lines = SENTENCES[:60] * 10
    result = embed(tmp_path, "\n".join(lines).encode())
    assert [record["line"] for record in result.records] == list(range(1, len(lines) + 1))
    embeddings = [tuple(record["embedding"]) for record in result.records]
    assert len(set(embeddings)) == 60
    assert embeddings == embeddings[:60] * 10
    assert embeddings[59] == tuple(embed(tmp_path, lines[59].encode()).records[0]["embedding"])
    assert int(re.search(r"batches (\d+)", result.log)[1]) < len(lines) / 2
