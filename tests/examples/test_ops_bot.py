import os
import shutil
import sys
from datetime import UTC, datetime
from pathlib import Path

from gateway.testing import Chat
from tests.support.pages import ROOT

OPS = "slack/main:chat:C0OPS"


async def test_the_ops_bot_restarts_after_a_yes_sums_up_on_weekdays_and_reminds(tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / "examples/ops_bot", tmp_path / "bot")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("OPS_CHANNEL", "C0OPS")
    monkeypatch.setenv("ON_CALL", "U0BO")
    script = [("status", {}), ["It is out of memory.", ("restart", {"service": "search"})], "It is back."]
    script += [("remind", {"text": "Raise the limit", "time": "2027-01-04T10:00"}), "", "All is well."]
    chat = Chat.from_config(folder / "config.yaml", model=script)
    chat._clock.now = datetime(2027, 1, 1, 12, tzinfo=UTC).timestamp()  # a Friday
    async with chat:
        *_, question = await chat.say("search is down", chat="hook/alerts:chat:group", sender="alertmanager")
        assert question.to == OPS and "search is down" in question and not (folder / "restarts.txt").exists()
        assert "It is back." in await chat.tap("Yes", sender="U0BO")
        await chat.say("Remind me on Monday at 10", chat=OPS, sender="U0BO")
        summary, reminder = await chat.wait("3d")
    assert (summary, summary.to, reminder.mentions) == ("All is well.", OPS, ["U0BO"]) and "Raise the limit" in reminder
    assert (folder / "restarts.txt").read_text() == "search\n"
