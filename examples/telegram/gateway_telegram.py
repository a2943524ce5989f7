"""A Telegram bot as a channel of once-gateway."""

from typing import Any

from gateway import (
    Account,
    Adapter,
    Delivery,
    Message,
    Never,
    Origin,
    Rejected,
    Reply,
    Retry,
    Secret,
    Unknown,
    same_secret,
)


class TelegramSettings(Account):
    bot_token: Secret
    secret_token: Secret  # as given to setWebhook
    api_base: Origin = "https://api.telegram.org"


class Telegram(Adapter[TelegramSettings]):
    Settings = TelegramSettings
    retry_window = 24 * 3600  # Telegram keeps an update this long
    reply_limit = 4096

    def verify(self, delivery: Delivery) -> dict[str, Any]:
        if not same_secret(delivery.headers.get("X-Telegram-Bot-Api-Secret-Token"), self.settings.secret_token):
            raise Rejected("wrong secret token")
        return delivery.json()

    async def parse(self, event: dict[str, Any]) -> list[Message]:
        if "message" not in event:  # an edit, a reaction and the like
            return []
        item = event["message"]
        message = Message(
            provider=self.host.provider,
            account_id=self.settings.bot_token.get_secret_value().partition(":")[0],
            session_key=str(item["chat"]["id"]),
            id=str(item["message_id"]),
            sender=str(item["from"]["id"]),
            text=item.get("text") or item.get("caption") or "",
            group=item["chat"]["type"] != "private",
            sent_at=item["date"],
            route={"chat_id": item["chat"]["id"]},
            raw=item,
        )
        if not message.text:
            message.unreadable = "it has no text"
        return [message]

    async def send(self, reply: Reply) -> str:
        url = f"{self.settings.api_base}/bot{self.settings.bot_token.get_secret_value()}/sendMessage"
        response = await self.host.request("POST", url, json={**reply.route, "text": reply.text})
        if response.json.get("ok"):
            return str(response.json["result"]["message_id"])
        reason = f"Telegram answered {response.status}: {response.json.get('description')}"
        if response.status in (401, 429):
            raise Retry(reason, after=response.json.get("parameters", {}).get("retry_after", 0))
        raise Never(reason) if 400 <= response.status < 500 else Unknown(reason)
