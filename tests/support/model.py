"""A chat-completions endpoint that answers from a script, whole or as a stream."""

import asyncio
import json

from aiohttp import web

FAILED = "Sorry, something went wrong while handling your message."
CUT = "(This answer was cut short.)"
NO_FILE = "(This answer came with a picture or a file, which I cannot send.)"


def starts(texts):
    """The first paragraph of each text. A question may go on to say how to answer it."""
    return [text.partition("\n\n")[0] for text in texts]


def said(content, finish="stop", **more):
    return {
        "choices": [{"index": 0, "message": {"role": "assistant", "content": content, **more}, "finish_reason": finish}]
    }


def calling(*calls, content=None):
    tools = [
        {
            "index": n,
            "id": f"call{n}",
            "type": "function",
            "function": {"name": name, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)},
        }
        for n, (name, arguments) in enumerate(calls)
    ]
    return said(content, "tool_calls", tool_calls=tools)


def chunk(content="", finish=None, **more):
    delta = {"role": "assistant", "content": content, **more}
    return f"data: {json.dumps({'id': 'c', 'choices': [{'index': 0, 'delta': delta, 'finish_reason': finish}]})}\n\n"


class Model:
    """A step is a body, a (status, body, headers), or a list of a stream's pieces and of events to wait for."""

    def __init__(self):
        self.requests, self.script, self.queries, self.most_characters = [], [], [], 1e9
        self.refuses = lambda request: None  # may give the step for a request that it does not take
        self.routes = [web.post("/v1/chat/completions", self.handle)]

    @property
    def prompts(self):
        return [[message["content"] for message in request["messages"]] for request in self.requests]

    def agent(self, **settings):
        return {"type": "openai", "base_url": f"{self.origin}/v1", "model": "m", **settings}

    async def handle(self, request):
        self.requests.append(body := await request.json())
        self.queries.append(request.query_string)
        if len(str(self.prompts[-1])) > self.most_characters:
            return web.json_response({"error": {"code": "context_length_exceeded", "message": "Too much."}}, status=400)
        step = self.refuses(body) or (self.script.pop(0) if self.script else said(f"answer {len(self.requests)}"))
        if isinstance(step, tuple):
            return web.json_response(step[1], status=step[0], headers=step[2] if len(step) > 2 else None)
        if isinstance(step, dict) and not (body.get("stream") and "choices" in step):
            return web.json_response(step)
        if isinstance(step, dict):
            (choice,) = step["choices"]
            step = [chunk(**choice["message"]), chunk(finish=choice["finish_reason"]), "data: [DONE]\n\n"]
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for piece in step:
            await (piece.wait() if isinstance(piece, asyncio.Event) else response.write(piece.encode()))
        return response
