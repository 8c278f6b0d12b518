"""A trace gives the same result however it was saved, or a message with the line and the cause."""

import json
import random
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from support import lines, refusal, replay, request, run

START = datetime(2024, 3, 25, 23, 59, 58, tzinfo=timezone.utc)
HEADER = ["TIMESTAMP", "ContextTokens", "GeneratedTokens", "Tenant", "Level"]
# Milliseconds from START, which is just before midnight, and then the other columns.
ROWS = [
    (0, 1374, 44, "Zoë", 1),
    (250, 2396, 9, "acme", 2),
    (250, 879, 55, "Zoë", 2),
    (1900, 91, 16, "acme", 1),
    (2125, 4808, 120, "acme", 2),
]
PLAIN = "TIMESTAMP,ContextTokens,GeneratedTokens\n2024-03-25 10:00:00.5,10,5\n"


def table(
    time="{:%Y-%m-%d %H:%M:%S.%f}0".format, number=str, separator=",", order=1, header=HEADER
):
    rows = [
        [time(START + timedelta(milliseconds=ms)), *map(number, lengths), tenant, str(level)]
        for ms, *lengths, tenant, level in ROWS
    ]
    return "".join(separator.join(row[::order]) + "\n" for row in [header, *rows])


def objects():
    return [request(*row[:3], tenant=row[3], level=row[4]) for row in ROWS]


def backwards(text):
    header, *rows = text.splitlines(keepends=True)
    return header + "".join(reversed(rows))


def seconds(time):
    return str((time - START).total_seconds())


SAVED = {
    "semicolons": table(separator=";"),
    "tabs": table(separator="\t"),
    "spaces_after_commas": table(separator=", "),
    "byte_order_mark": table().encode("utf-8-sig"),
    "utf16": table(separator="\t").encode("utf-16"),
    "crlf": table().replace("\n", "\r\n"),
    "cr": table().replace("\n", "\r"),
    "no_last_newline": table().rstrip(),
    "letter_case": table(header=["timestamp", "Context Tokens", "generated_tokens", *HEADER[3:]]),
    "order_of_columns": table(order=-1),
    "order_of_rows": backwards(table()),
    "empty_rows": table().replace("\n", "\n\n,,,,\n"),
    "title": "Requests, March\n\n" + table(),
    "repeated_header": table() + ",".join(HEADER) + "\n",
    "decomposed_accent": table().replace("ë", "e\u0308", 1),
    "iso_time": table(time=datetime.isoformat),
    "time_zone": table(time=lambda it: it.astimezone(timezone(timedelta(hours=2))).isoformat()),
    "us_time": table(time="{:%m/%d/%Y %I:%M:%S.%f %p}".format),
    "german_time": table(time="{:%d.%m.%Y %H:%M:%S,%f}".format, separator=";"),
    "unix_seconds": table(time=lambda it: str(it.timestamp())),
    "unix_nanoseconds": table(time=lambda it: f"{it.timestamp() * 1000:.0f}000000"),
    "unit_in_header": table(time=seconds, header=["time (s)", *HEADER[1:]]),
    "whole_floats": table(number="{:.1f}".format),
    "thousands_commas": table(number='"{:,}"'.format),
    "thousands_points": table(number=lambda it: f"{it:,}".replace(",", "."), separator=";"),
    "json_lines": lines(objects()),
    "json_array": json.dumps(objects()[::-1], indent=2),
    "json_text": lines({name.upper(): str(it) for name, it in row.items()} for row in objects()),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_form_gives_the_same_result(form):
    clean = replay(table())
    assert (clean["prompt_tokens"], clean["generated_tokens"]) == (9548, 244)
    assert clean["arrival_seconds"] == 2.125
    assert replay(SAVED[form]) == clean


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2024-03-25 10:00:01,ten,5", 'ContextTokens "ten" is not a number'),
        ("2024-03-25 10:00:01,10.5,5", "is not a whole number"),
        ("2024-03-25 10:00:01,0,5", "must be at least 1"),
        ("2024-03-25 10:00:01,10,-5", 'GeneratedTokens "-5" must be at least 0'),
        ("2024-03-25 10:00:01,99999999999,5", "must be at most 16777216"),
        ("2024-03-25 10:00:01,10", "GeneratedTokens has no value"),
        ("2024-03-25 10:00:01,1,000,5", "there are 4 cells"),
        ('2024-03-25 10:00:01,"10,5', "a quote is never closed"),
        ("2024-02-30 10:00:01,10,5", "no valid date"),
        ("2024-03-25 10:00,10,5", "has no seconds"),
        ("15:46.7,10,5", "has no date"),
        ("2024-03-25 10:00:01Z,10,5", "with and without a time zone"),
        ("1711360801,10,5", "mixes numbers and dates"),
        ("Total,20,10", '"Total" is not a time'),
    ],
)
def test_a_wrong_row_is_named_with_its_cause(row, cause):
    message = refusal(f"{PLAIN}\n{row}\n")
    assert "a trace: line 4: " in message
    assert cause in message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the file is empty"),
        (PLAIN.splitlines()[0], "has no requests"),
        (PLAIN.replace("Generated", "Made"), "line 1: the header has no column GeneratedTokens"),
        ("time," + PLAIN, 'line 1: "time" and "TIMESTAMP" mean the same'),
        (backwards("\n" + PLAIN), "line 2: a request is above the header"),
        (b"\x1f\x8b\x08\x00\x00", "this is not text"),
        (table().encode("latin-1"), "line 2: Tenant: this is not UTF-8"),
        (lines(objects())[:-9], "line 5: the JSON object that starts here is not valid"),
        (lines([request(0, 9, 9, level=65)]), 'line 1: level "65" must be at most 64'),
        (Path("absent"), "absent: No such file"),
    ],
    ids=range(10),
)
def test_a_wrong_file_is_refused_with_its_cause(text, cause):
    assert cause in refusal(text)


@pytest.mark.parametrize(
    ("rows", "flag", "value", "figures"),
    [
        (["0;7;1", "90;7;1"], "--time-unit", "ms", (0.09, 14)),
        (["1000000000;7;1", "1000000000000;7;1"], "--time-unit", "ns", (999, 14)),
        (["2024-01-01 0:00:00;1.000;1"], "--decimal-mark", "comma", (0, 1000)),
        (
            ["01/02/2024 0:00:00;7;1", "02/02/2024 0:00:00;7;1"],
            "--date-order",
            "day-first",
            (86400, 14),
        ),
    ],
)
def test_what_is_ambiguous_names_the_flag_that_settles_it(rows, flag, value, figures):
    text = "\n".join([";".join(HEADER[:3]), *rows])
    assert flag in refusal(text)
    result = replay(text, flag, value)
    assert (result["arrival_seconds"], result["prompt_tokens"]) == figures


def test_hash_ids_must_cover_their_prompt():
    trace = lines(request(ms, 40, 1, hash_ids=[1, 2, 3]) for ms in (0, 1000))
    assert "--hash-id-tokens" in refusal(trace)
    assert replay(trace, "--hash-id-tokens", 16)["reused_tokens"] == 32


def test_what_was_assumed_or_left_out_is_said():
    assert run(table()).stderr == ""
    assert 'not used: "Tennant"' in run(table().replace("Tenant", "Tennant")).stderr
    assert "read as ns since 1970" in run(SAVED["unix_nanoseconds"]).stderr


def test_a_trace_that_is_sorted_in_several_pieces_comes_out_in_order():
    trace = [request(100 * index, 1 + index % 7, 1) for index in range(30_000)]
    random.Random(1).shuffle(trace)
    result = replay(lines(trace))
    assert result["finished"] == 30_000
    # A request that came out late would have waited.
    assert result["first_token"]["max"] < 0.013
