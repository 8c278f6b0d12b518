"""Runs weir-replay as a user does, on traces that the tests write."""

import json
import os
import random
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("WEIR_BUILD_DIR", ROOT / "build" / "release")).resolve() / "bin"


def run(trace, *flags, succeeds=True):
    """`trace` is a path, or what a file is to hold."""
    if not isinstance(trace, Path):
        content, trace = trace, Path("a trace")
        trace.write_bytes(content.encode() if isinstance(content, str) else content)
    command = [BIN / "weir-replay", trace, *map(str, flags)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode in ((0,) if succeeds else (1, 2)), result.stderr
    return result


def replay(trace, *flags):
    return json.loads(run(trace, *flags, "--json", "-").stdout)


def refusal(trace, *flags):
    result = run(trace, *flags, succeeds=False)
    assert result.stdout == ""
    return result.stderr


def request(milliseconds, prompt, answer, **more):
    return {"timestamp": milliseconds, "input_length": prompt, "output_length": answer, **more}


def lines(objects):
    return "".join(json.dumps(it) + "\n" for it in objects)


def load(count=300, apart=100, **choices):
    """Random requests, about `apart` milliseconds apart, each with one of each of `choices`."""
    rng = random.Random(1)
    return [
        request(
            rng.randrange(count * apart),
            rng.choice([20, 300, 2500]) + rng.randrange(100),
            rng.randrange(1, 60),
            **{name: rng.choice(values) for name, values in choices.items()},
        )
        for _ in range(count)
    ]
