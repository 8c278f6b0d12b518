"""Requests that the server refuses."""

from harness import CHAT, SCRIPT, TEXT, said_by_user, text_of

HELLO = {"messages": said_by_user("X")}
IMAGE = {"type": "image_url", "image_url": {"url": "data:,"}}


def test_field_that_is_wrong_or_cannot_be_honoured_is_named(toy):
    server = toy("--queue-limit", 8)
    for route, fields, name in [
        (CHAT, {}, "messages"),
        (CHAT, {"messages": []}, "messages"),
        (CHAT, {"messages": ["X"]}, "messages[0]"),
        (CHAT, {"messages": [{"role": "tool", "content": "X"}]}, "messages[0].role"),
        (CHAT, {"messages": said_by_user(7)}, "messages[0].content"),
        (CHAT, {"messages": said_by_user([IMAGE])}, "messages[0].content[0].type"),
        (CHAT, HELLO | {"tools": [{"type": "function"}]}, "tools"),
        (CHAT, HELLO | {"response_format": {"type": "json_object"}}, "response_format"),
        (CHAT, HELLO | {"logprobs": True}, "logprobs"),
        (CHAT, HELLO | {"frequency_penalty": 0.5}, "frequency_penalty"),
        (CHAT, HELLO | {"top_k": 40}, "top_k"),
        (CHAT, HELLO | {"max_tokens": 0}, "max_tokens"),
        (CHAT, HELLO | {"max_tokens": 1, "max_completion_tokens": 2}, "max_completion_tokens"),
        (CHAT, HELLO | {"temperature": -1}, "temperature"),
        (CHAT, HELLO | {"top_p": "0.5"}, "top_p"),
        (CHAT, HELLO | {"seed": 1.5}, "seed"),
        (CHAT, HELLO | {"stop": ["a", ""]}, "stop[1]"),
        (CHAT, HELLO | {"n": 9}, "n"),
        (CHAT, HELLO | {"stream": "yes"}, "stream"),
        (CHAT, HELLO | {"stream_options": {"usage": True}}, "stream_options.usage"),
        (TEXT, {}, "prompt"),
        (TEXT, {"prompt": []}, "prompt"),
        (TEXT, {"prompt": [1, 259]}, "prompt[1]"),
        (TEXT, {"prompt": "X", "echo": True}, "echo"),
        (TEXT, {"prompt": "X", "logprobs": 0}, "logprobs"),
    ]:
        server.post(route, fields).assert_error(400, "invalid_request", name, name)
    server.post(CHAT, HELLO | {"model": "big"}).assert_error(404, "model_not_found", "toy", "model")
    assert server.metric("accepted_total") == 0


def test_field_that_asks_for_nothing_is_allowed(toy):
    fields = {"tools": [], "frequency_penalty": 0.0, "logprobs": False, "stop": None, "user": "u"}
    assert text_of(toy().post(CHAT, HELLO | fields | {"top_k": None})) == SCRIPT


def test_prompt_that_is_too_long_gets_both_lengths(toy):
    server = toy("--context", 64)
    assert text_of(server.complete([100] * 63)) == "b"
    for reply, name in [
        (server.complete("X" * 76, stream=True), "prompt"),
        (server.complete(["X", "X" * 76], stream=True), "prompt"),
        (server.chat(said_by_user("X" * 75)), "messages"),
    ]:
        reply.assert_error(400, "context_length_exceeded", "77 tokens, above the limit of 63", name)


def test_largest_body_of_special_tokens_is_counted_and_refused(toy):
    reply = toy().complete("</s>X" * 200_000)
    reply.assert_error(400, "context_length_exceeded", "400001 tokens", "prompt")
