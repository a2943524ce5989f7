"""The built-in adapters pass the contract that we give to others, and broken ones fail it."""

import subprocess
import sys
from pathlib import Path

import pytest

from gateway.testing import AdapterContract, Webhook
from tests.support import platforms

ROOT = Path(__file__).parents[2]


class BuiltIn:
    def settings(self, api_base):
        self.platform.origin = api_base
        return self.platform.settings()

    def webhook(self, message_id, text, attempt):
        delivery = self.platform.message(text, id=f"id{message_id}")
        return Webhook(delivery.body, delivery.headers)

    def forgeries(self, authentic):
        values = (authentic.headers[self.proof][:-3] + "AA=", "", "é")
        return [Webhook(authentic.body, authentic.headers | {self.proof: value}) for value in values]


class TestDingTalk(BuiltIn, AdapterContract):
    provider, platform, proof = "dingtalk", platforms.DingTalk(), "sign"
    sent, throttled, refused = (200, {"errcode": "0"}), (200, {"errcode": 410100}), (200, {"errcode": 430101})


class TestFeishu(BuiltIn, AdapterContract):
    provider, platform, proof = "feishu", platforms.Feishu(), "X-Lark-Signature"
    sent, throttled, refused = (200, {"code": 0, "data": {}}), (400, {"code": 230020}), (400, {"code": 230002})

    def other_call(self, path):
        return 200, {"code": 0, "tenant_access_token": "t", "expire": 7200}


class TestWeb(BuiltIn, AdapterContract):
    provider, platform, proof = "web", platforms.Web(), "Authorization"


class TestWhatsApp(BuiltIn, AdapterContract):
    provider, platform, proof = "whatsapp", platforms.WhatsApp(), "X-Hub-Signature-256"
    sent = (200, {"messages": [{"id": "wamid.OUT="}]})
    throttled, refused = (400, {"error": {"code": 130429}}), (400, {"error": {"code": 131026}})


@pytest.mark.parametrize(
    ("sound", "broken", "catcher"),
    [
        ('raise Rejected("wrong secret token")', "pass", "test_forged_deliveries"),
        ('str(item["message_id"])', 'str(int(__import__("time").time()))', "test_the_key_is_stable"),
        ('str(item["message_id"])', 'item["text"]', "test_the_same_text"),
        ("else Unknown(reason)", "else Retry(reason)", "test_a_reply_that_may_have_arrived"),
        ('item["date"]', 'item["date"] * 1000', "test_a_message_runs"),
        ("(401, 429)", "(401,)", "test_a_throttled_reply"),
    ],
)
def test_a_broken_adapter_fails_the_contract(tmp_path, sound, broken, catcher):
    source = (ROOT / "examples/telegram/gateway_telegram.py").read_text()
    assert sound in source
    (tmp_path / "broken.py").write_text(source.replace(sound, broken))
    contract = (ROOT / "examples/telegram/test_telegram.py").read_text()
    (tmp_path / "test_it.py").write_text(f'{contract}\n    adapter = "./broken.py:Telegram"\n')
    selection = f"{catcher} or test_a_refused_reply"  # the second shows that the suite can still pass
    command = [sys.executable, "-m", "pytest", "-q", "-k", selection]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert f"FAILED test_it.py::TestTelegram::{catcher}" in output
    assert " passed" in output.splitlines()[-1]
