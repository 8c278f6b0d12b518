"""An answer's text, ending and usage, on a model whose every token is known."""

from harness import SCRIPT, events_on, said_by_user, text_of

SCRIPT_TOKENS = len(SCRIPT.encode())


def streamed(server, **fields):
    """The parts of an answer's text, and its finish reason."""
    choices = [it["choices"][0] for it in events_on(server.send("X", stream=True, **fields))]
    *earlier, reason = (it["finish_reason"] for it in choices)
    assert not any(earlier)
    return [it["text"] for it in choices if it["text"]], reason


def test_stream_never_splits_a_character(toy):
    server = toy()
    assert streamed(server) == (list(SCRIPT), "stop")
    assert streamed(server, max_tokens=4) == (["a", "b", "é"], "length")
    # No later token can finish the character that the limit cut.
    assert streamed(server, max_tokens=6) == (["a", "b", "é", "\ufffd"], "length")


def test_stream_leaks_no_part_of_a_stop_string(toy):
    server = toy()
    for stop, parts in [
        ("cd🦜e", ["a", "b", "é", "€"]),
        (["ef", "é€"], ["a", "b"]),
        (["d", "€cd"], ["a", "b", "é"]),
        ("a", []),
        # What only begins a stop string comes out once that is clear, or the answer ends.
        (["é€X", "efX"], ["a", "b", "é€c", "d", "🦜", "ef"]),
    ]:
        assert streamed(server, stop=stop) == (parts, "stop")
        assert text_of(server.complete("X", stop=stop)) == "".join(parts)


def test_finish_reason_and_usage_are_right(toy):
    server = toy("--context", 64)
    for key, (fields, text, reason, tokens) in enumerate(
        [
            ({}, SCRIPT, "stop", SCRIPT_TOKENS + 1),
            ({"max_tokens": SCRIPT_TOKENS + 1}, SCRIPT, "stop", SCRIPT_TOKENS + 1),
            ({"max_completion_tokens": 2}, "ab", "length", 2),
            ({"max_tokens": 2, "stop": "b"}, "a", "stop", 2),
            ({"ignore_eos": True}, SCRIPT * 4, "length", 60),
        ]
    ):
        reply = server.chat(said_by_user("XY"), key, **fields)
        assert (text_of(reply), reply.body["choices"][0]["finish_reason"]) == (text, reason)
        assert reply.body["usage"] == {
            "prompt_tokens": 4,
            "completion_tokens": tokens,
            "total_tokens": 4 + tokens,
            "prompt_tokens_details": {"cached_tokens": 0},
        }


def test_several_answers_share_their_prompt(toy):
    server = toy()
    usage = {"include_usage": True}
    prompts = ["X" * 99, "Y" * 98 + "c"]
    *chunks, last = events_on(server.send(prompts, n=3, stream=True, stream_options=usage))
    texts = [""] * 6
    for chunk in chunks:
        assert chunk["usage"] is None
        (choice,) = chunk["choices"]
        texts[choice["index"]] += choice["text"]
    assert texts == [SCRIPT] * 3 + ["d🦜ef"] * 3
    assert (last["choices"], last["usage"]["prompt_tokens"]) == ([], 200)
    assert last["usage"]["completion_tokens"] == 3 * 16 + 3 * 8
    assert server.metric("tokens_total", "prompt") < 220


def test_messages_go_through_the_models_template(toy):
    server = toy()

    def prompt_tokens(content):
        return server.chat(said_by_user(content)).body["usage"]["prompt_tokens"]

    # The template strips a message, and adds one token to the one that begins every text.
    assert prompt_tokens("  XYZ ") == 3 + 2
    assert prompt_tokens([{"type": "text", "text": "XY"}] * 2) == 5 + 2
    # A message that spells a special token stays text.
    assert prompt_tokens("</s><s>") == 7 + 2
    refused = server.chat([{"role": "developer", "content": "X"}])
    refused.assert_error(400, "invalid_request", "no system role", "messages")
