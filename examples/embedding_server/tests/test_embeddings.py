"""The right numbers, in batches of the right shape."""

import base64
import struct

from harness import REFERENCE, assert_matches, hold_until, texts_of


def test_each_text_matches_the_reference(start):
    server = start()
    for name, reference in REFERENCE.items():
        server.embed(reference["text"]).assert_embeds([name])


def test_padding_does_not_change_an_embedding(start):
    names = ["word", "past_128_tokens", "blank", "scripts"]
    server = start("--no-length-buckets", *hold_until(4))
    server.embed(texts_of(names)).assert_embeds(names)
    assert server.counts()["batch_sizes"] == {"4": 1}


def test_base64_holds_little_endian_floats(start):
    names = ["sentence", "accents"]
    data = start().embed(texts_of(names), encoding_format="base64").body["data"]
    raw = [base64.b64decode(item["embedding"], validate=True) for item in data]
    assert_matches([struct.unpack("<384f", floats) for floats in raw], names)


def test_text_past_256_tokens_is_truncated(start):
    assert REFERENCE["truncated"]["tokens"] == 256
    text = REFERENCE["truncated"]["text"] + " And much more." * 100_000
    server = start()
    server.embed(text).assert_embeds(["truncated"])
    server.embed("Hello".rjust(65536) + " again").assert_embeds(["word"])


def test_largest_request_is_served_in_order(start):
    names = ["blank", "word"] * 1024
    start().embed(texts_of(names), "minilm-bulk").assert_embeds(names)


def test_requests_share_a_batch_and_get_their_own_answers(start, background):
    names = ["word", "blank"] * 4
    server = start(*hold_until(8))
    replies = [background(server.embed, text) for text in texts_of(names)]
    for reply, name in zip(replies, names, strict=True):
        reply.result().assert_embeds([name])
    assert server.counts()["batch_sizes"] == {"8": 1}


def test_short_and_long_texts_batch_separately(start, background):
    server = start(*hold_until(2))
    long = background(server.embed, texts_of(["medium"]))
    server.wait_for("accepted", 1)
    server.embed(texts_of(["word", "blank"])).assert_embeds(["word", "blank"])
    assert not long.done()
    server.embed(texts_of(["medium"])).assert_embeds(["medium"])
    long.result().assert_embeds(["medium"])


def test_token_budget_counts_padding(start):
    # 137 + 3 + 3 + 3 tokens would fit 300, but padded to 137 only two do.
    names = ["past_128_tokens", "word", "word", "word", "word", "word"]
    server = start("--no-length-buckets", "--max-batch-tokens", 300, *hold_until(4))
    server.embed(texts_of(names)).assert_embeds(names)
    assert server.counts()["batch_sizes"] == {"2": 1, "4": 1}


def test_bulk_gets_one_turn_in_five(start, background):
    server = start("--max-batch", 1)
    for model in "minilm-bulk", "minilm":
        background(server.embed, texts_of(["word"]) * 2048, model)
        server.wait_for("accepted", 2048, model)
    before = server.wait_for("embedded", 1)
    after = server.wait_for("embedded", before["minilm"]["embedded"] + 80)
    turns = {model: after[model]["embedded"] - before[model]["embedded"] for model in after}
    assert 3 < turns["minilm"] / turns["minilm-bulk"] < 5
