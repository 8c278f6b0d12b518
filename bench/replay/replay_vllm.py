"""vLLM's side of main.cpp: its scheduler runs a trace, with weir-replay's default engine and clock.

Each line is a JSON object with the fields of a `Run`. The answer has the names of weir-replay's.
"""

import csv
import json
import math
import sys
from collections import Counter, deque
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from vllm_engine import Engine, Settings

STEP_SECONDS, TOKEN_SECONDS, READ_SECONDS = 12e-3, 0.07e-3, 0.09e-6
HASH_ID_TOKENS = 512
# No prompt has this token.
ANSWER_TOKEN = 2**30


@dataclass(frozen=True)
class Run:
    trace: str
    limit: int
    # These two are text, since JSON has no infinity.
    speed: str
    deadline: str
    cache_tokens: int


@dataclass(order=True)
class Request:
    seconds: float
    hash_ids: list[int]
    prompt_tokens: int
    answer_tokens: int
    # The end of what has been computed or found in the cache.
    reached: int = 0
    has_token: bool = False

    def prompt(self, serial: int) -> list[int]:
        tokens = [it for it in self.hash_ids for _ in range(HASH_ID_TOKENS)]
        return tokens[: self.prompt_tokens] or [serial] * self.prompt_tokens


def read_trace(path: Path) -> list[Request]:
    """In the order that weir-replay gives them."""
    with path.open() as file:
        if path.suffix == ".jsonl":
            return sorted(
                Request(
                    it["timestamp"] / 1e3, it["hash_ids"], it["input_length"], it["output_length"]
                )
                for it in map(json.loads, file)
            )
        return sorted(
            Request(datetime.fromisoformat(f"{time}Z").timestamp(), [], int(prompt), int(answer))
            for time, prompt, answer in list(csv.reader(file))[1:]
        )


class Replay:
    def __init__(self, run: Run) -> None:
        self.requests = read_trace(Path(run.trace))[: run.limit]
        origin = self.requests[0].seconds
        for request in self.requests:
            request.seconds = (request.seconds - origin) / float(run.speed)
        self.deadline = math.inf if run.deadline == "none" else float(run.deadline)
        longest = max(it.prompt_tokens + it.answer_tokens for it in self.requests)
        self.engine = Engine(Settings(run.cache_tokens // 16, max_sequence_tokens=longest + 1))
        self.now = 0.0
        self.to_come = deque(range(len(self.requests)))
        self.not_yet_due: deque[int] = deque()
        self.first_tokens: list[float] = []
        self.counts = Counter(reused_tokens=0, recomputed_tokens=0, expired=0)

    def run(self) -> dict[str, object]:
        while (busy := self.engine.scheduler.get_num_unfinished_requests()) or self.to_come:
            if not busy:
                self.now = max(self.now, self.requests[self.to_come[0]].seconds)
            self.submit_arrivals()
            self.abort_the_late()
            self.step()
        waits = sorted(self.first_tokens)
        return {
            **self.counts,
            "requests": len(self.requests),
            "prompt_tokens": sum(it.prompt_tokens for it in self.requests),
            "in_time": len(waits),
            "tokens_per_second": self.counts["generated_tokens"] / self.now,
            "first_token": {"p50": waits[(len(waits) - 1) // 2], "max": waits[-1]},
        }

    def submit_arrivals(self) -> None:
        while self.to_come and self.requests[self.to_come[0]].seconds <= self.now:
            serial = self.to_come.popleft()
            request = self.requests[serial]
            sampling = self.engine.sampling(request.answer_tokens)
            self.engine.submit(str(serial), request.prompt(serial), sampling)
            self.not_yet_due.append(serial)

    def abort_the_late(self) -> None:
        while self.not_yet_due and self.is_late(self.requests[self.not_yet_due[0]]):
            serial = self.not_yet_due.popleft()
            if not self.requests[serial].has_token:
                self.engine.cancel(str(serial))
                self.counts["expired"] += 1

    def is_late(self, request: Request) -> bool:
        return self.now - request.seconds > self.deadline

    def step(self) -> None:
        step, seconds = self.engine.schedule(), STEP_SECONDS
        for name, count in step.num_scheduled_tokens.items():
            request = self.requests[int(name)]
            end = self.engine.scheduler.requests[name].num_computed_tokens
            position = end - count
            seconds += count * TOKEN_SECONDS + position * READ_SECONDS
            self.counts["reused_tokens"] += max(0, position - request.reached)
            self.counts["recomputed_tokens"] += max(0, min(end, request.reached) - position)
            request.reached = max(request.reached, end)
        if step.num_scheduled_tokens:
            self.now += seconds
        sampled = self.engine.sample(step, ANSWER_TOKEN)
        for name, tokens in zip(sampled.req_ids, sampled.sampled_token_ids, strict=True):
            request = self.requests[int(name)]
            self.counts["generated_tokens"] += len(tokens)
            # A first token that comes late does not count, so its request is aborted too.
            if tokens and not request.has_token and not self.is_late(request):
                request.has_token = True
                self.first_tokens.append(self.now - request.seconds)
        self.engine.finish(step, sampled)


for line in sys.stdin:
    print(json.dumps(Replay(Run(**json.loads(line))).run()), flush=True)
