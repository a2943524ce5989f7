import os
import subprocess
import sys

import pytest

from tests.support.releases import COMMITS, kill, unpack_release
from tests.support.waiting import until


@pytest.fixture(scope="session")
def releases(tmp_path_factory):
    folders = {format: tmp_path_factory.mktemp("release") for format in COMMITS}
    try:
        for format, folder in folders.items():
            unpack_release(format, folder)
    except subprocess.CalledProcessError:
        pytest.skip("this clone does not hold the earlier releases")
    return folders


@pytest.fixture
async def start_release(releases):
    processes = []

    async def start_release(format, server):
        if format == 1:
            server.config.pop("send", None)  # it knows neither setting
            server.config["channels"]["whatsapp"]["main"].pop("phone_number_id", None)
        server.save()
        command = [sys.executable, "-m", "gateway", "serve", "-c", server.path]
        with server.log_path.open("a") as log:
            processes.append(subprocess.Popen(command, cwd=releases[format], env=os.environ | server.env, stderr=log))
        await until(lambda: server.events("listening") or processes[-1].poll() is not None)
        assert processes[-1].poll() is None, server.log
        return processes[-1]

    yield start_release
    for process in processes:
        kill(process)
