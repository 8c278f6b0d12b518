"""vLLM's side of main.cpp. Each line asks for a sample, and is answered in microseconds.

Only the scheduler's own calls are timed. Building the sampled tokens' lists is the model's part.
"""

import functools
import gc
import itertools
import sys
import time

from vllm_engine import Engine, Settings

serials = itertools.count()


@functools.cache
def engine_for(settings: Settings) -> Engine:
    engine = Engine(settings)
    # As vLLM's engine does once it has started.
    gc.collect()
    gc.freeze()
    return engine


def run_step(engine: Engine) -> tuple[int, int]:
    """Returns the step's tokens, and the nanoseconds that the scheduler took."""
    start = time.perf_counter_ns()
    step = engine.schedule()
    planned = time.perf_counter_ns()
    sampled = engine.sample(step, 1)
    ran = time.perf_counter_ns()
    engine.finish(step, sampled)
    return step.total_num_scheduled_tokens, planned - start + time.perf_counter_ns() - ran


def time_steps(sequences: int, blocks: int, prompt_tokens: int, steps: int) -> float:
    engine = engine_for(Settings(blocks, max_running=sequences))
    requests = [
        engine.submit(str(serial), [serial] * prompt_tokens, engine.sampling(1000))
        for serial in itertools.islice(serials, sequences)
    ]
    while not all(request.num_output_tokens for request in requests):
        run_step(engine)
    tokens, nanos = zip(*(run_step(engine) for _ in range(steps)), strict=True)
    assert set(tokens) == {sequences}, "each sequence generates in each step"
    for request in requests:
        engine.cancel(request.request_id)
    return float(sum(nanos)) / steps / 1000


def time_admissions(blocks: int, prompt_tokens: int, count: int) -> float:
    engine, nanos = engine_for(Settings(blocks)), 0
    for serial in itertools.islice(serials, count):
        prompt, sampling = [serial] * prompt_tokens, engine.sampling(1)
        start = time.perf_counter_ns()
        request = engine.submit(str(serial), prompt, sampling)
        step = engine.schedule()
        nanos += time.perf_counter_ns() - start
        assert step.total_num_scheduled_tokens == 2048, "the prompt's first chunk fills the step"
        engine.finish(step, engine.sample(step, 1))
        while not request.is_finished():
            run_step(engine)
    return nanos / count / 1000


for line in sys.stdin:
    case, *words = line.split()
    numbers = map(int, words)
    print(time_steps(*numbers) if case == "steps" else time_admissions(*numbers), flush=True)
