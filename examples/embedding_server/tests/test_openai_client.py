"""OpenAI's own Python client, pointed at this server."""

import openai
import pytest
from harness import REFERENCE, assert_matches, texts_of


@pytest.fixture
def client(start):
    direct = openai.DefaultHttpxClient(trust_env=False)
    url = f"{start().url}/v1"
    with openai.OpenAI(base_url=url, api_key="unused", max_retries=0, http_client=direct) as client:
        yield client


def test_official_client_gets_embeddings(client):
    one = client.embeddings.create(model="minilm", input=REFERENCE["question"]["text"])
    assert_matches([item.embedding for item in one.data], ["question"])
    assert (one.object, one.model, one.data[0].object) == ("list", "minilm", "embedding")
    assert one.usage.total_tokens == REFERENCE["question"]["tokens"]

    names = ["scripts", "word", "markup"]
    many = client.embeddings.create(
        model="minilm-bulk",
        input=texts_of(names),
        encoding_format="float",
        dimensions=384,
        user="u",
    )
    assert_matches([item.embedding for item in many.data], names)


def test_official_client_lists_models_and_raises_errors(client):
    assert [model.id for model in client.models.list()] == ["minilm", "minilm-bulk"]
    assert client.models.retrieve("minilm-bulk").object == "model"

    with pytest.raises(openai.NotFoundError) as unknown:
        client.embeddings.create(model="text-embedding-3-small", input="a")
    assert (unknown.value.code, unknown.value.param) == ("model_not_found", "model")
    with pytest.raises(openai.BadRequestError, match="empty") as empty:
        client.embeddings.create(model="minilm", input="")
    assert empty.value.type == "invalid_request_error"
