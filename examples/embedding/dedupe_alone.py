"""The dedupe middleware by itself, on a stock aiocache backend."""

import asyncio

from aiocache import Cache

from gateway import Dedupe, Message


async def handle(message: Message) -> str:
    return f"handled {message.text}"


async def main() -> None:
    dedupe = Dedupe(Cache(Cache.MEMORY), ttl=3600)
    message = Message(provider="sms", account_id="shop", session_key="ada", id="1", text="hello")
    for _ in range(2):
        print(await dedupe(message, handle))  # "handled hello", then "duplicate"


if __name__ == "__main__":
    asyncio.run(main())
