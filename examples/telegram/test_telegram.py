import json
import time

from gateway.testing import AdapterContract, Webhook


class TestTelegram(AdapterContract):
    provider = "telegram"
    sent = (200, {"ok": True, "result": {"message_id": 7}})
    throttled = (429, {"ok": False, "description": "Too Many Requests", "parameters": {"retry_after": 1}})
    refused = (403, {"ok": False, "description": "Forbidden: bot was blocked by the user"})

    def settings(self, api_base):
        return {"bot_token": "123:abc", "secret_token": "shh", "api_base": api_base}

    def webhook(self, message_id, text, attempt):
        message = {"message_id": message_id, "from": {"id": 5}, "chat": {"id": 5, "type": "private"}}
        update = {"update_id": 100 + message_id, "message": {**message, "date": int(time.time()), "text": text}}
        return Webhook(json.dumps(update).encode(), {"X-Telegram-Bot-Api-Secret-Token": "shh"})

    def forgeries(self, authentic):
        return [Webhook(authentic.body, {"X-Telegram-Bot-Api-Secret-Token": "guess"})]
