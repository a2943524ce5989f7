"""Takes a message through the installed `gateway serve`. Run by .ci/package, with no extras installed."""

import json
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path
from urllib.request import Request, urlopen

CONFIG = """
server: {port: 0}
admin: {port: 0, token: t}
channels: {web: {main: {token: t, page: true, embed: ["https://shop.example"]}}}
"""
HEADERS = {"Authorization": "Bearer t", "Idempotency-Key": "1", "Prefer": "wait=30"}


def fetch(url, body=None):
    with urlopen(Request(url, body, HEADERS), timeout=60) as response:
        return response.read()


for package in ("gateway", "adapters"):
    assert files(package).joinpath("py.typed").is_file()
    assert str(files(package)).startswith(sys.prefix)

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "config.yaml").write_text(CONFIG)
    command = [Path(sys.executable).with_name("gateway"), "serve"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            url, page, console = (json.loads(server.stderr.readline())["url"] for _ in range(3))
            for _ in range(2):
                answer = json.loads(fetch(f"{url}/webhooks/web/main", b'{"session": "s", "text": "hello"}'))
            assert (answer["replies"], answer["duplicates"]) == (["hello"], 1)
            for base, package in ((page, "adapters/web"), (console, "gateway/admin")):
                for file in (Path(__file__).parents[1] / package / "static").iterdir():
                    assert fetch(base if file.name == "index.html" else f"{base}/{file.name}")
        finally:
            server.terminate()
    assert server.returncode == 0
print("the installed gateway works")
