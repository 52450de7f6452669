"""The vendors' own SDK types stand for their API definitions, for our requests and the mock's answers."""

import anthropic.types
import openai.types.chat
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming


def as_anthropic(call, text, stop="end_turn"):
    assert (call.path, call.headers["x-api-key"], call.headers["anthropic-version"]) == (
        "/v1/messages",
        "sekrit-llm-key",
        "2023-06-01",
    )
    content = [{"type": "thinking", "thinking": "hm", "signature": ""}, {"type": "text", "text": text}]
    usage = {"input_tokens": 1, "output_tokens": 1}
    answer = anthropic.types.Message(
        id="m", type="message", role="assistant", model="m", content=content, usage=usage, stop_reason=stop
    )
    return (
        anthropic.types.message_create_params.MessageCreateParamsNonStreaming,
        anthropic.types.MessageParam,
        answer,
    )


def as_openai(call, text, stop="stop"):
    assert (call.path, call.headers["authorization"]) == ("/v1/chat/completions", "Bearer sekrit-llm-key")
    choice = {"index": 0, "finish_reason": stop, "message": {"role": "assistant", "content": text}}
    answer = openai.types.chat.ChatCompletion(
        id="c", object="chat.completion", created=1, model="m", choices=[choice]
    )
    return CompletionCreateParamsNonStreaming, openai.types.chat.ChatCompletionMessageParam, answer


APIS = {"anthropic": as_anthropic, "openai": as_openai}
