"""Logging: readable on a terminal, JSON otherwise. No line holds a secret, a reply URL or what someone wrote."""

import logging
import sys
import traceback
from datetime import UTC, datetime
from typing import Any

import structlog
from structlog.typing import EventDict, FilteringBoundLogger, Processor

from .jsonio import encode

log: FilteringBoundLogger = structlog.get_logger()


def trace(error: BaseException) -> dict[str, Any]:
    """An exception as log fields. Its text is left out, since it may quote a message or a URL."""
    frames = traceback.extract_tb(error.__traceback__)[-5:]
    return {"error": type(error).__name__, "at": [f"{frame.filename}:{frame.lineno}" for frame in frames]}


class _Stderr:
    def write(self, line: str) -> None:
        try:  # noqa: SIM105 (`suppress` would add three calls to every message)
            sys.stderr.write(f"{line}\n")
        except OSError:  # a full disk or a closed pipe must not stop messages
            pass

    debug = info = warning = error = critical = exception = write


class _Forward(logging.Handler):
    """Forwards libraries' warnings to our log. Exceptions go through `trace`, since aiohttp's quote the request."""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        text = record.getMessage().partition("\n")[0]  # asyncio's further lines show a task's result
        level = min(record.levelno // 10 * 10, logging.CRITICAL)
        log.log(level, text, logger=record.name, **(trace(error) if error else {}))


def _json(logger: Any, method: str, event: EventDict) -> str:
    if "exc_info" in event:  # from a handler's own `log.exception`
        event = structlog.processors.format_exc_info(None, method, event)
    return encode({"timestamp": datetime.now(UTC), "level": method, **event}, fallback=repr).decode()


def configure(level: str = "info", style: str = "auto") -> None:
    processors: list[Processor] = [structlog.contextvars.merge_contextvars]
    if style == "console" or (style == "auto" and sys.stderr.isatty()):
        # Quoted, so that an id with control characters cannot drive the terminal.
        renderer = structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), repr_native_str=True, pad_event_to=18)
        processors += [
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("%H:%M:%S", utc=False),
            renderer,
        ]
    else:
        processors.append(_json)
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()]),
        logger_factory=lambda *args: _Stderr(),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_Forward()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
