"""Writes two tiny models into the current folder, for the tests that must know every token.

A token is a byte, and the layer's weights are zero, so each token depends only on the one before.
`toy` says SCRIPT and ends, or says it again if it may not end. `sliding` is of a kind that the
server must refuse.
"""

import gguf
import numpy as np

SCRIPT = "abé€cd🦜ef"
TEMPLATE = """\
{% for message in messages %}
  {% if message.role == 'system' %}{{ raise_exception('no system role') }}{% endif %}
  {{- message.content.strip() + eos_token -}}
{% endfor %}
"""
SPECIAL = ["<unk>", "<s>", "</s>"]
TOKENS = SPECIAL + [f"<0x{byte:02X}>" for byte in range(256)]
WIDTH, HEAD = 288, 8


def next_token_weights():
    script = [len(SPECIAL) + byte for byte in SCRIPT.encode()]
    weights = np.zeros((len(TOKENS), WIDTH))
    weights[script[0]] = 1
    weights[[*script[1:], SPECIAL.index("</s>")], script] = 2
    return weights


def write(path, architecture, more_tensors):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_context_length(131072)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HEAD)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_key_length(HEAD)
    writer.add_value_length(HEAD)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(TOKENS)
    writer.add_token_types([gguf.TokenType.CONTROL] * len(SPECIAL) + [gguf.TokenType.BYTE] * 256)
    writer.add_add_space_prefix(False)
    writer.add_chat_template(TEMPLATE)

    tensors = {
        "token_embd": np.eye(len(TOKENS), WIDTH),
        "output_norm": np.ones(WIDTH),
        "blk.0.attn_norm": np.ones(WIDTH),
        "blk.0.attn_q": np.zeros((HEAD, WIDTH)),
        "blk.0.attn_k": np.zeros((HEAD, WIDTH)),
        "blk.0.attn_v": np.zeros((HEAD, WIDTH)),
        "blk.0.attn_output": np.zeros((WIDTH, HEAD)),
        "blk.0.ffn_norm": np.ones(WIDTH),
        "blk.0.ffn_gate": np.zeros((HEAD, WIDTH)),
        "blk.0.ffn_up": np.zeros((HEAD, WIDTH)),
        "blk.0.ffn_down": np.zeros((WIDTH, HEAD)),
    }
    for name, tensor in (tensors | more_tensors).items():
        writer.add_tensor(f"{name}.weight", tensor.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


write("toy.gguf", "llama", {"output": next_token_weights()})
norms = {f"blk.0.post_{part}_norm": np.ones(WIDTH) for part in ("attention", "ffw")}
write("sliding.gguf", "gemma2", norms)
