"""Writes reference.json, the embeddings that the server's tests expect.

They share no code with the server: sentence-transformers runs the original weights on PyTorch,
with its own pooling, one text at a time. To make them again:

    pip install sentence-transformers && python make_reference.py
"""

import json
from pathlib import Path

from sentence_transformers import SentenceTransformer

HERE = Path(__file__).parent
SENTENCES = (HERE.parent / "client" / "sentences.txt").read_text(encoding="utf-8").splitlines()


def paragraph(first: int, count: int) -> str:
    return " ".join(SENTENCES[first : first + count])


TEXTS = {
    "word": "Hello",
    "sentence": "A weir holds a river back so that it flows evenly.",
    "question": "How do I reset my password?",
    "accents": "Où est le café? Ça coûte 5 € à Zürich.",
    "scripts": "東京は日本の首都です。 Привет, мир! مرحبا 🌊",
    "markup": 'Say "hi" <b>&amp;</b> \\ [SEP]\n\tthen\u0000 stop\r\n',
    "blank": "   ",
    "medium": paragraph(0, 4),
    "past_128_tokens": paragraph(4, 13),
    "truncated": paragraph(0, 40),
    "truncated_too": paragraph(20, 40),
    "truncated_late": " " * 4000 + paragraph(10, 40),
}


def main() -> None:
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    lines = []
    for name, text in TEXTS.items():
        tokens = model.tokenizer(text, truncation=True, max_length=model.max_seq_length)
        entry = {
            "text": text,
            "tokens": len(tokens["input_ids"]),
            "embedding": [round(value, 6) for value in model.encode(text).tolist()],
        }
        lines.append(f'"{name}": {json.dumps(entry, separators=(",", ":"))}')
    (HERE / "reference.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
