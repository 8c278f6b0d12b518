"""OpenAI's own Python client, pointed at the real model."""

import openai
import pytest
from harness import said_by_user


def test_official_client_chats_streams_and_raises_errors(smollm2):
    direct = openai.DefaultHttpxClient(trust_env=False)
    url = f"{smollm2().url}/v1"
    client = openai.OpenAI(base_url=url, api_key="key", max_retries=0, http_client=direct)
    assert [model.id for model in client.models.list()] == ["smollm2"]

    messages = said_by_user("What is the capital of France?")
    question = {"model": "smollm2", "messages": messages, "temperature": 0}
    whole = client.chat.completions.create(**question)
    (choice,) = whole.choices
    assert (choice.message.role, choice.finish_reason) == ("assistant", "stop")
    assert "Paris" in choice.message.content

    # This helper of the client puts the chunks together again.
    usage = {"include_usage": True}
    with client.chat.completions.stream(**question, n=2, stream_options=usage) as stream:
        streamed = stream.get_final_completion()
    assert [it.message.content for it in streamed.choices] == [choice.message.content] * 2
    assert streamed.usage.completion_tokens == 2 * whole.usage.completion_tokens
    assert streamed.usage.prompt_tokens_details.cached_tokens == whole.usage.prompt_tokens - 1

    # An answer goes back in as the client gave it.
    turns = [*messages, choice.message.model_dump(), *said_by_user("Why?")]
    short = client.chat.completions.create(
        **question | {"messages": turns}, max_completion_tokens=1
    )
    assert (short.choices[0].finish_reason, short.usage.completion_tokens) == ("length", 1)

    counting = {"model": "smollm2", "prompt": "1, 2, 3, 4,", "temperature": 0, "stop": ", 7"}
    assert client.completions.create(**counting).choices[0].text == " 5, 6"
    chunks = client.completions.create(**counting, stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == " 5, 6"

    with pytest.raises(openai.NotFoundError):
        client.chat.completions.create(**question | {"model": "gpt-4o"})
    with pytest.raises(openai.BadRequestError) as refused:
        client.chat.completions.create(**question, logprobs=True, stream=True)
    assert refused.value.param == "logprobs"
