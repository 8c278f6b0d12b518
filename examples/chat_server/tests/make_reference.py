"""Writes reference.json: what llama-server answers to each prompt alone.

    SERVER=build/release/bin/chat_server PYTHONPATH=examples/http/tests python make_reference.py

Another processor or batch rounds differently, which moves a logit by up to 0.00001. So a prompt is
refused if one of its tokens wins by less than a thousand times that.
"""

import json

from harness import REFERENCE_FILE, TEXT, LlamaServer, text_of

LEAST_MARGIN = 0.01
PROMPTS = [
    "A weir is a low dam that",
    "def binary_search(items, wanted):",
    "The planets of the solar system, in order, are",
    "Dear Sir or Madam,",
    "101, 102, 103, 104,",
    "Monday, Tuesday, Wednesday,",
]

peer = LlamaServer()
try:
    answers = {}
    for prompt in PROMPTS:
        reply, margin = peer.answer(TEXT, prompt=prompt, max_tokens=120, ignore_eos=True)
        assert margin >= LEAST_MARGIN, (prompt, margin)
        answers[prompt] = text_of(reply)
finally:
    peer.kill()
REFERENCE_FILE.write_text(json.dumps(answers, indent=1) + "\n")
