"""What SmolLM2 answers must not depend on how its tokens were scheduled."""

import json
from contextlib import ExitStack

from harness import CHAT, REFERENCE_FILE, LlamaServer, said_by_user, text_of
from served import reply_on

REFERENCE = json.loads(REFERENCE_FILE.read_text())
QUESTION = said_by_user("What is the capital of France?")


def test_six_long_answers_in_a_small_cache_are_those_that_each_gets_alone(smollm2):
    server = smollm2("--context", 512)
    sockets = [server.send(prompt, max_tokens=120, ignore_eos=True) for prompt in REFERENCE]
    assert [text_of(reply_on(it)) for it in sockets] == list(REFERENCE.values())
    assert server.metric("tokens_total", "generated") == 6 * 120
    assert server.metric("preemptions_total") > 0
    assert server.metric("tokens_total", "recomputed") > 0


def test_answer_and_usage_are_those_of_llama_server(smollm2):
    with ExitStack() as stack:
        peer = LlamaServer()
        stack.callback(peer.kill)
        expected, margin = peer.answer(CHAT, messages=QUESTION)
    assert margin > 0.01
    reply = smollm2().chat(QUESTION)
    assert text_of(reply) == text_of(expected)
    assert "Paris" in text_of(reply)
    assert reply.body["choices"][0]["finish_reason"] == "stop"
    assert reply.body["usage"] == expected.body["usage"]


def test_second_turn_reuses_the_first_and_another_key_nothing(smollm2):
    server = smollm2()
    first = server.chat(QUESTION, "alice")
    assert first.body["usage"]["prompt_tokens_details"] == {"cached_tokens": 0}
    turns = [*QUESTION, first.body["choices"][0]["message"], *said_by_user("And of Italy?")]
    own, other = (server.chat(turns, key, max_tokens=8) for key in ("alice", "bob"))
    # The last token of an answer is sampled, and never computed.
    reused = first.body["usage"]["total_tokens"] - 1
    assert own.body["usage"]["prompt_tokens_details"] == {"cached_tokens": reused}
    assert other.body["usage"]["prompt_tokens_details"] == {"cached_tokens": 0}
    assert text_of(own) == text_of(other)
    assert "Rome" in text_of(own)


def test_seed_repeats_a_draw_and_top_p_narrows_it(smollm2):
    server = smollm2()
    prompt = next(iter(REFERENCE))

    def draw(**fields):
        reply = server.complete(prompt, max_tokens=5, n=3, temperature=1.2, **fields)
        return [choice["text"] for choice in reply.body["choices"]]

    (likeliest,) = set(draw(top_p=0.001))
    assert likeliest and REFERENCE[prompt].startswith(likeliest)
    # Without a top_p, a draw could land among tokens so rare that rounding decides between them.
    once, again, other = (draw(seed=seed, top_p=0.7) for seed in (1, 1, 2))
    assert once == again != other
    assert len(set(once)) == 3


def test_hang_ups_and_bad_requests_do_not_disturb_an_answer(smollm2):
    server = smollm2("--context", 2048)
    held = server.hold()
    prompt, expected = next(iter(REFERENCE.items()))
    answer = server.send(prompt, max_tokens=30, ignore_eos=True)
    for count in range(1, 5):
        # They share the answer's prompt, so their cells are its cells too.
        leaving = server.send(prompt, max_tokens=2000, ignore_eos=True, stream=True, n=2)
        assert leaving.recv(12) == b"HTTP/1.1 200"
        assert server.complete(" word" * 3000).status == 400
        assert server.complete([1, 2, 10**6]).status == 400
        assert server.request("POST", CHAT, b'{"messages": [').status == 400
        leaving.close()
        server.wait_for(2 * count, "ended_total", "cancelled")
    reply = reply_on(answer)
    assert reply.body["usage"]["completion_tokens"] == 30
    assert len(text_of(reply)) > 60 and expected.startswith(text_of(reply))
    held.close()
    server.wait_for(0, "cache_blocks", "used")
