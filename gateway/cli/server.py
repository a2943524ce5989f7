"""The commands that run the server, or ask the one that runs."""

import gc
import resource
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import click
import uvloop
from yarl import URL

from ..admin import console_link
from ..app import load_config, origin
from ..config.load import load_server_settings, load_store_settings
from ..support import logs
from ..support.errors import Refused
from . import common
from .listeners import serve_until_signal
from .output import print_outcome

READY_TIMEOUT = 5


@click.command()
@common.config_option
@click.option("--host", help="Take webhooks on this address, in place of server.host. The console stays on admin.host.")
def serve(path: Path, host: str | None) -> None:
    """Run the gateway until SIGTERM, SIGHUP or Ctrl-C."""
    config = load_config(path)
    logs.configure(config.settings.log.level, config.settings.log.format)
    gc.freeze()  # what has been imported is never garbage
    gc.set_threshold(20_000)  # at the default of 700, the objects of each batch in flight are scanned many times
    with suppress(ValueError, OSError):  # many systems start a process with 1,024 descriptors, and allow far more
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most if most > 0 else 10240, most))
    loop = uvloop.new_event_loop()
    serving = loop.create_task(serve_until_signal(config, host))
    while not serving.done():
        with suppress(SystemExit):  # raised by a callback that a handler scheduled
            loop.run_until_complete(serving)
    serving.result()
    gc.freeze()  # collecting a task that a handler has left behind would raise in it


@click.command()
@common.config_option
@click.option("--host", help="Ask at this address, in place of server.host.")
def ready(path: Path, host: str | None) -> None:
    """Check that the running gateway can take messages.

    The exit code is 0 if it can. Use this as a container's health check.
    """
    server = load_server_settings(path)
    url = URL(origin(host or server.host, server.port))
    try:
        with closing(HTTPConnection(url.host or "", url.port, timeout=READY_TIMEOUT)) as connection:
            connection.request("GET", "/readyz")
            response = connection.getresponse()
            status, said = response.status, response.read(200).decode(errors="replace")
    except (OSError, HTTPException) as error:
        raise Refused(f"no gateway answers at {url} ({error})") from None
    if status != 200:
        raise Refused(f"the gateway at {url} is not ready: {status} {said!r}")
    click.echo("ready")


@click.command()
@common.config_option
@common.json_option
def console(path: Path, as_json: bool) -> None:
    """Print the link to the running gateway's console.

    If the gateway generated the admin token, the link includes it.
    """
    link = console_link.read(console_link.path(path, load_store_settings(path)))
    print_outcome({"url": link}, as_json, link)
