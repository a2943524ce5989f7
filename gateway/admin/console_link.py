"""The link to a running gateway's console. It can hold the admin token, so it is kept in a file and not logged."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..config.schema import StoreSettings
from ..store.factory import store_path
from ..support.logs import log


def path(config: Path, settings: StoreSettings) -> Path:
    """Beside the SQLite file, whose folder is writable, or else beside the configuration."""
    beside = store_path(settings, config.resolve().parent) or config.resolve()
    return beside.with_name(f"{beside.name}.console")


@contextmanager
def published(file: Path, link: str) -> Iterator[None]:
    try:
        descriptor, draft = tempfile.mkstemp(dir=file.parent)  # only the owner can read it
        with open(descriptor, "w") as stream:
            stream.write(f"{link}\n")
        os.replace(draft, file)
    except OSError as error:
        log.warning("console_link_not_saved", file=str(file), reason=error.strerror, advice="set admin.token")
    try:
        yield
    finally:
        with suppress(OSError):
            if file.read_text().strip() == link:  # another replica may have replaced it
                file.unlink()
