"""Endpoints for Responses, Anthropic and Gemini. The vendors' SDK types check each request and build each answer."""

import asyncio
import base64
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from aiohttp import web
from anthropic.types import ErrorResponse, beta
from anthropic.types.beta import message_create_params
from google.genai import types as genai
from openai.types import responses
from openai.types.responses import response_create_params
from pydantic import TypeAdapter

THOUGHT = "PRIVATE plan"
SIGNATURE = base64.b64encode(b"sealed by the vendor").decode()
REDACTED = "hidden-by-the-vendor"
TOKENS = (100, 30)  # 60 of those that are read were cached, and 20 of those that are written are reasoning
adapter = cache(TypeAdapter)


@dataclass
class Says:
    """A turn of the model, which always thinks first."""

    text: str = ""
    calls: list = field(default_factory=list)  # of names and arguments
    end: str = "stop"  # or length, filter or refusal; in a stream also broken or error
    picture: bytes = b""  # only Gemini makes one
    pause: asyncio.Event | None = None  # a stream waits for it after the first half of the text

    @property
    def halves(self):
        return self.text[: len(self.text) // 2], self.text[len(self.text) // 2 :]


def accept(kind, value):
    """Validate all of a value. Pydantic checks an `Iterable` only as it is read."""

    def read(part):
        for item in part.values() if isinstance(part, dict) else part if isinstance(part, list | Iterator) else ():
            read(item)

    read(adapter(kind).validate_python(value, extra="forbid"))


def written(kind, value):
    return adapter(kind).validate_python(value).model_dump(mode="json", by_alias=True, exclude_unset=True)


class Vendor:
    """A step of the script is a `Says`, or a (status, body, headers)."""

    def __init__(self):
        self.requests, self.headers, self.urls, self.script, self.invalid = [], [], [], [], []
        self.refuses = lambda request: None
        self.routes = [web.post(self.path, self.handle)]

    def agent(self, **settings):
        return {"type": "openai", "api": self.api, "base_url": self.origin + self.base, "model": self.model, **settings}

    async def handle(self, request):
        self.requests.append(body := await request.json())
        self.headers.append(request.headers)
        self.urls.append(request.rel_url)
        try:
            self.validate(body)
        except (ValueError, AssertionError) as error:
            self.invalid.append(error)
            return web.Response(status=418)
        step = self.refuses(body) or (self.script.pop(0) if self.script else Says(f"answer {len(self.requests)}"))
        if isinstance(step, tuple):
            return web.json_response(step[1], status=step[0], headers=step[2] if len(step) > 2 else None)
        if not (body.get("stream") or "streamGenerate" in request.path):
            return web.json_response(self.whole(step))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        events = [*self.events(step)]
        if step.end in ("broken", "error"):
            events[-self.closing_events :] = [self.stream_error] * (step.end == "error")
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            await response.write(f"{name}data: {json.dumps(event)}\n\n".encode())
            if step.pause and f'"{step.halves[0]}"' in json.dumps(event):
                await step.pause.wait()
        return response


class Responses(Vendor):
    api, model, base, path, key = "responses", "gpt-5.6", "/v1", "/v1/responses", ("Authorization", "Bearer {}")
    closing_events, stream_error = 1, {"type": "error", "code": "server_error", "message": "Overloaded"}
    too_long = 400, {"error": {"code": "context_length_exceeded", "message": "Your input exceeds the context window."}}
    spent = 429, {"error": {"code": "insufficient_quota", "message": "You exceeded your current quota."}}
    bad_signature = 400, {"error": {"code": "invalid_encrypted_content", "message": "It could not be verified."}}
    more = {"reasoning": {"effort": "low"}, "max_output_tokens": 500}

    def error(self, text):
        return {"error": {"message": text}}

    def validate(self, body):
        kinds = response_create_params
        accept(kinds.ResponseCreateParamsStreaming if body["stream"] else kinds.ResponseCreateParamsNonStreaming, body)
        assert body["store"] is False and not any(tool.get("strict", True) for tool in body.get("tools", ()))
        assert all(item.get("encrypted_content") for item in body["input"] if item.get("type") == "reasoning")
        asked, told = self.ids(body, "function_call"), self.ids(body, "function_call_output")
        assert asked == told and len({*asked}) == len(asked)

    def ids(self, body, kind):
        return [item["call_id"] for item in body["input"] if item.get("type") == kind]

    def schemas(self, body):
        return {tool["name"]: tool["parameters"] for tool in body["tools"]}

    def output(self, says):
        summary, number = [{"type": "summary_text", "text": THOUGHT}], len(self.requests)
        sealed = SIGNATURE if "reasoning.encrypted_content" in self.requests[-1].get("include", ()) else None
        yield {"type": "reasoning", "id": f"rs_{number}", "summary": summary, "encrypted_content": sealed}
        if says.text:
            part = {"type": "output_text", "text": says.text, "annotations": []}
            part = {"type": "refusal", "refusal": says.text} if says.end == "refusal" else part
            message = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed"}
            yield message | {"content": [part], "phase": "commentary" if says.calls else "final_answer"}
        for place, (name, arguments) in enumerate(says.calls):
            ids = {"id": f"fc_{number}{place}", "call_id": f"call_{number}{place}"}
            yield {"type": "function_call", "name": name, "arguments": json.dumps(arguments), **ids}

    def whole(self, says):
        reason = {"length": "max_output_tokens", "filter": "content_filter"}.get(says.end)
        usage = {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 0}}
        usage |= {"output_tokens": 30, "output_tokens_details": {"reasoning_tokens": 20}, "total_tokens": 130}
        response = {"id": "resp_1", "object": "response", "created_at": 1, "model": f"{self.model}-2030", "tools": []}
        response |= {"parallel_tool_calls": True, "tool_choice": "auto", "output": [*self.output(says)], "usage": usage}
        ending = {"status": "incomplete", "incomplete_details": {"reason": reason}} if reason else {}
        return written(responses.Response, response | {"status": "completed"} | ending)

    def events(self, says):
        for number, (kind, event) in enumerate(self.steps(says, self.whole(says))):
            yield written(
                responses.ResponseStreamEvent, {"type": f"response.{kind}", "sequence_number": number} | event
            )

    def steps(self, says, whole):
        begun = {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        yield "created", {"response": whole | begun}
        for index, item in enumerate(whole["output"]):
            at = {"output_index": index, "item_id": item["id"]}
            blanks = {"summary": [], "content": [], "arguments": "", "encrypted_content": None}
            empty = {name: blanks.get(name, value) for name, value in item.items()}
            yield "output_item.added", {"output_index": index, "item": empty}
            if item["type"] == "reasoning":
                at["summary_index"] = 0
                yield "reasoning_summary_part.added", at | {"part": {"type": "summary_text", "text": ""}}
                yield "reasoning_summary_text.delta", at | {"delta": THOUGHT}
            elif item["type"] == "function_call":
                for piece in (item["arguments"][:3], item["arguments"][3:]):
                    yield "function_call_arguments.delta", at | {"delta": piece}
            elif says.end == "refusal":
                yield "refusal.delta", at | {"content_index": 0, "delta": says.text}
                yield "refusal.done", at | {"content_index": 0, "refusal": says.text}
            else:
                at |= {"content_index": 0, "logprobs": []}
                yield from (("output_text.delta", at | {"delta": half}) for half in says.halves)
                yield "output_text.done", at | {"text": says.text}
            yield "output_item.done", {"output_index": index, "item": item}
        yield whole["status"], {"response": whole}


class Anthropic(Vendor):
    api, model, base, path, key = "anthropic", "claude-opus-5-5", "", "/v1/messages", ("x-api-key", "{}")
    closing_events = 2
    more = {"thinking": {"type": "adaptive"}, "max_tokens": 500}

    def __init__(self):
        super().__init__()
        self.stream_error = self.error("Overloaded", "overloaded_error")
        self.too_long = 400, self.error("prompt is too long: 200001 tokens > 200000 maximum", "invalid_request_error")
        self.spent = 400, self.error("Your credit balance is too low to access the API.", "invalid_request_error")
        stale = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
        self.bad_signature = 400, self.error(stale, "invalid_request_error")

    def error(self, text, kind="api_error"):
        return written(ErrorResponse, {"type": "error", "error": {"type": kind, "message": text}, "request_id": None})

    def validate(self, body):
        kinds = message_create_params
        accept(
            kinds.MessageCreateParamsStreaming if body.get("stream") else kinds.MessageCreateParamsNonStreaming, body
        )
        assert self.headers[-1]["anthropic-version"] and not any(tool.get("strict") for tool in body.get("tools", ()))
        blocks = [block for message in body["messages"] for block in message["content"]]
        asked = [block["id"] for block in blocks if block["type"] == "tool_use"]
        assert asked == [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        assert all(id.replace("_", "").isalnum() for id in asked) and all(block.get("text") != "" for block in blocks)

    def schemas(self, body):
        return {tool["name"]: tool["input_schema"] for tool in body["tools"]}

    def whole(self, says):
        content = [{"type": "thinking", "thinking": THOUGHT, "signature": SIGNATURE}]
        content += [{"type": "redacted_thinking", "data": REDACTED}]
        content += [{"type": "text", "text": says.text}] * bool(says.text)
        for place, (name, arguments) in enumerate(says.calls):
            content += [
                {"type": "tool_use", "id": f"toolu_{len(self.requests)}{place}", "name": name, "input": arguments}
            ]
        ends = {"length": "max_tokens", "filter": "refusal"}
        usage = {"input_tokens": 30, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10}
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": f"{self.model}-2030"}
        message |= {"stop_reason": ends.get(says.end, "tool_use" if says.calls else "end_turn"), "content": content}
        return written(beta.BetaMessage, message | {"usage": usage | {"output_tokens": 30}})

    def events(self, says):
        return (written(beta.BetaRawMessageStreamEvent, event) for event in self.steps(says, self.whole(says)))

    def steps(self, says, whole):
        begun = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
        yield {"type": "message_start", "message": whole | begun}
        for index, block in enumerate(whole["content"]):
            blanks, given = {"thinking": "", "signature": "", "text": "", "input": {}}, json.dumps(block.get("input"))
            empty = {name: blanks.get(name, value) for name, value in block.items()}
            yield {"type": "content_block_start", "index": index, "content_block": empty}
            pieces = {
                "thinking": [("thinking", "thinking", THOUGHT), ("signature", "signature", SIGNATURE)],
                "text": [("text", "text", half) for half in says.halves],
                "tool_use": [("input_json", "partial_json", piece) for piece in (given[:3], given[3:])],
            }
            for kind, name, piece in pieces.get(block["type"], ()):
                yield {"type": "content_block_delta", "index": index, "delta": {"type": f"{kind}_delta", name: piece}}
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": {"output_tokens": 30}}
        yield {"type": "message_stop"}


class Gemini(Vendor):
    api, model, base, path, key = "gemini", "gemini-3-pro", "", "/v1beta/models/{call}", ("x-goog-api-key", "{}")
    closing_events = 1
    more = {"generationConfig": {"thinkingConfig": {"thinkingLevel": "LOW"}, "maxOutputTokens": 500}}
    fields = {"contents": list[genai.Content], "systemInstruction": genai.Content, "tools": list[genai.Tool]}
    fields |= {"toolConfig": genai.ToolConfig, "generationConfig": genai.GenerationConfig}

    def __init__(self):
        super().__init__()
        self.stream_error = self.error("Overloaded")
        self.too_long = 400, self.error("The input token count (9) exceeds the maximum number of tokens allowed (8).")
        self.spent = 429, self.error("Quota exceeded for metric: generate_content_free_tier_requests, limit: 0")
        self.bad_signature = 400, self.error("Corrupted thought signature.")

    def error(self, text):
        return {"error": {"message": text}}

    def validate(self, body):
        for name, value in body.items():
            assert name in self.fields
            adapter(self.fields[name]).validate_json(json.dumps(value))
        assert "VALIDATED" not in str(body.get("toolConfig"))
        for content in body["contents"]:
            assert all(
                "thoughtSignature" in part for part in [one for one in content["parts"] if "functionCall" in one][:1]
            )

    def schemas(self, body):
        tools = (genai.Tool.model_validate(tool) for tool in body["tools"])
        return {one.name: one.parameters_json_schema for tool in tools for one in tool.function_declarations}

    def parts(self, says, texts):
        calls = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in says.calls]
        signed = [call | {"thoughtSignature": SIGNATURE} for call in calls[:1]]
        shown = [{"text": text} for text in texts if text]
        if says.picture:
            shown += [{"inlineData": {"mimeType": "image/png", "data": base64.b64encode(says.picture).decode()}}]
        return [{"text": THOUGHT, "thought": True}, *shown, *signed, *calls[1:]]

    def answer(self, parts, end=None):
        candidate, answer = {"content": {"role": "model", "parts": parts}}, {"modelVersion": f"{self.model}-2030"}
        if end:
            candidate["finishReason"] = {"length": "MAX_TOKENS", "filter": "SAFETY"}.get(end, "STOP")
            usage = {"promptTokenCount": 100, "cachedContentTokenCount": 60, "totalTokenCount": 130}
            answer["usageMetadata"] = usage | {"candidatesTokenCount": 10, "thoughtsTokenCount": 20}
        if end == "continuation":
            candidate |= {"finishReason": "CONTINUATION", "continuationToken": SIGNATURE}
        checked = genai.GenerateContentResponse.model_validate_json(json.dumps(answer | {"candidates": [candidate]}))
        return checked.model_dump(mode="json", by_alias=True, exclude_unset=True)

    def whole(self, says):
        return self.answer(self.parts(says, [says.text]), says.end)

    def events(self, says):
        yield from (self.answer([part]) for part in self.parts(says, says.halves))
        yield self.answer([{"text": ""}], says.end)


VENDORS = {vendor.api: vendor for vendor in (Responses, Anthropic, Gemini)}
