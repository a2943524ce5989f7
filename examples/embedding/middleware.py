"""Middleware runs after dedupe, around the agent. In the YAML: `middleware: ["./middleware.py:commands"]`."""

from gateway import Handler, Message, Run


async def commands(message: Message, run: Run, call_next: Handler) -> str | None:
    if message.text == "/whoami":
        return f"You are {message.sender}."  # the agent never sees it
    return await call_next(message, run)
