"""One run, a search for the capacity, and a sweep."""

import pytest

from support import lines, load, refusal, replay, request, run


def test_a_lone_request_takes_what_the_default_engine_costs():
    result = replay(lines([request(0, 20, 3)]))
    first = 12e-3 + 20 * 0.07e-3
    gaps = [12e-3 + 0.07e-3 + read * 0.09e-6 for read in (20, 21)]
    assert result["first_token"]["max"] == pytest.approx(first)
    assert result["gap"]["max"] == pytest.approx(gaps[1])
    assert result["seconds"] == result["last_token"]["max"] == pytest.approx(first + sum(gaps))
    assert (result["steps"], result["generated_tokens"]) == (3, 3)


def test_each_cost_has_its_flag():
    flags = "--step-time 1 --prompt-token-time 100ms --generated-token-time 10ms --read-time 1us"
    result = replay(lines([request(0, 20, 2)]), *flags.split())
    assert result["seconds"] == pytest.approx(3 + 1.01002)


def test_percentiles_are_those_of_the_requests():
    trace = lines(request(10_000 * size, size, 1) for size in range(1, 101))
    flags = "--step-time 1us --prompt-token-time 10ms --gap-target none"
    expected = {"mean": 0.505, "p50": 0.5, "p90": 0.9, "p99": 0.99, "max": 1}
    assert replay(trace, *flags.split())["first_token"] == pytest.approx(expected, rel=2e-3)


def test_speed_and_limit_change_the_arrivals():
    trace = lines(request(5000 + 1000 * index, 10, 1) for index in range(9))
    spans = [replay(trace, "--speed", speed)["arrival_seconds"] for speed in (0.5, 4, "inf")]
    assert spans == [16, 2, 0]
    assert replay(trace, "--limit", 3)["arrival_seconds"] == 2


def test_overload_loses_nothing_by_default():
    trace = load(2000)
    result = replay(lines(trace), "--speed", "inf", "--cache-tokens", 4000, "--growth-margin", 0)
    assert (result["finished"], result["expired"], result["refused"]) == (2000, 0, 0)
    assert result["prompt_tokens"] == sum(it["input_length"] for it in trace)
    assert result["computed_tokens"] == result["prompt_tokens"]
    assert result["generated_tokens"] == sum(it["output_length"] for it in trace)
    assert result["preemptions"] > 0 and result["recomputed_tokens"] > 0
    assert result["wait"]["memory"] > result["wait"]["running"]


@pytest.mark.parametrize(
    ("flag", "ending"), [("--deadline", "expired"), ("--max-waiting", "refused")]
)
def test_a_limit_drops_some_and_each_request_ends_once(flag, ending):
    result = replay(lines(load(tenant="ab")), "--speed", 5, flag, 2)
    assert 0 < result[ending] == 300 - result["finished"] < 300
    assert sum(tenant[ending] for tenant in result["tenants"]) == result[ending]
    assert result["in_time"] > 0.9 * result["finished"]


def test_what_cannot_fit_is_counted_and_explained():
    trace = lines([request(0, 1024, 1), request(0, 1000, 100), request(0, 10, 10)])
    result = replay(trace, "--cache-tokens", "1k")
    assert [result[it] for it in ("finished", "refused", "too_long", "cut_short")] == [2, 1, 1, 1]
    assert "too long for 1,024 tokens (--cache-tokens): 1" in run(trace, "--cache-tokens=1k").stdout


@pytest.mark.parametrize(
    ("ids", "tenant", "flags", "reused"),
    [
        ([1, 2, 9], "a", [], 1024),
        ([1, 2, 9], "a", ["--slot-count=4"], 1024),
        ([1, 9, 3], "a", [], 512),
        ([9, 2, 3], "a", [], 0),
        ([], "a", [], 0),
        ([1, 2, 9], "a", ["--no-prefix-cache"], 0),
        ([1, 2, 9], "b", [], 0),
        ([1, 2, 9], "b", ["--share-cache"], 1024),
    ],
)
def test_equal_hash_ids_are_a_shared_prefix(ids, tenant, flags, reused):
    first = request(0, 1100, 5, hash_ids=[1, 2, 3], tenant="a")
    trace = lines([first, request(9000, 1200, 5, hash_ids=ids, tenant=tenant)])
    assert replay(trace, *flags)["reused_tokens"] == reused


def test_levels_and_weights_decide_who_waits():
    levels = replay(lines(load(level=[1, 3])), "--speed", "inf")["levels"]
    assert levels["1"]["first_token"]["max"] < levels["3"]["first_token"]["p50"]
    for heavy, light in ["ab", "ba"]:
        result = replay(lines(load(tenant="ab")), "--speed", "inf", "--weight", f"{heavy}=8")
        waits = {it["name"]: it["first_token"]["mean"] for it in result["tenants"]}
        assert 1.5 * waits[heavy] < waits[light]


@pytest.mark.parametrize(
    "setting",
    [
        "block-size=512",
        "slot-count=4",
        "max-sequence-tokens=1k",
        "max-step-tokens=256",
        "max-step-sequences=2",
        "max-running=2",
        "gap-target=30ms",
        "order=arrival",
        "pass-limit=1",
        "growth-margin=500",
        "reserve-whole-length=true",
        "max-new-tokens=5",
    ],
)
def test_each_setting_reaches_the_generator(setting):
    base = lines(load()), "--speed=3", "--cache-tokens=8k"
    assert replay(*base, f"--{setting}")["last_token"] != replay(*base)["last_token"]


def test_the_capacity_is_where_the_engine_stops_keeping_up():
    """Each request takes a step of its own, of 100 ms, and one arrives every 25 ms."""
    trace = lines(request(25 * index, 1, 1) for index in range(400))
    engine = ["--step-time=100ms", "--prompt-token-time=0", "--max-running=1"]
    result = replay(trace, *engine, "--target=first-token-p99=150ms", "--target=gap-p99=1s")
    assert 0.245 <= result["capacity"]["highest_speed"] <= 0.2505
    assert result["capacity"]["replicas"] == 4
    assert result["settings"]["speed"] == result["capacity"]["highest_speed"]
    assert result["first_token"]["p99"] <= 0.15


def test_every_target_counts_and_dropping_meets_none():
    def highest(*flags):
        return replay(lines(load()), "--target=first-token-p99=2s", *flags)["capacity"][
            "highest_speed"
        ]

    assert highest("--target=gap-p90=20ms") < 0.8 * highest()
    assert highest("--deadline=1") < highest()


def test_targets_that_find_no_limit_say_so():
    trace = lines(load(20))
    assert "more replicas will not help" in run(trace, "--target=gap-p50=1ms").stdout
    assert "Every speed up to" in run(trace, "--target=first-token-max=1000").stdout


def test_a_sweep_is_the_runs_of_its_values():
    trace = lines(request(1000 * it, 1025, 1, hash_ids=[it % 4, 7, 100 + it]) for it in range(12))
    result = replay(trace, "--sweep", "cache-tokens=1100,8k")
    assert result["sweep"] == "cache-tokens"
    assert [it["reused_tokens"] for it in result["runs"]] == [0, 8 * 1024]
    assert result["runs"][1] == {"value": "8k", **replay(trace, "--cache-tokens=8k")}


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--speed=0", "above 0"),
        ("--speed=nan", "above 0"),
        ("--speed=1e-300", "more than a century"),
        ("--cache-tokens=8", "less than one block"),
        ("--cache-tokens=1000M", "cache_blocks"),
        ("--deadline=soon", "give a time"),
        ("--target=speed=2", "as in first-token-p99=2s"),
        ("--sweep=colour=red", "--colour"),
        ("--sweep=cache-tokens=1k,many", "many"),
        ("--weight=nobody=2", 'no tenant "nobody"'),
        ("--json=a trace", "it is an input"),
        ("--html=absent/page", "its folder does not exist"),
        ("--fit=a trace", "needs a generator's recording"),
    ],
)
def test_a_wrong_flag_is_refused_with_its_cause(flag, cause):
    assert cause in refusal(lines(load(3)), flag)
