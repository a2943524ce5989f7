"""Takes a file on standard input, and writes its text, or why it has none, to standard output."""

import os
import resource
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

from . import DAMAGED, REFUSED, Unreadable

_answering = threading.Lock()


def main(extension: str, seconds: int, memory_mib: int, unpacked_mib: int) -> NoReturn:
    signal.alarm(seconds + 5)  # for when the gateway has died, and cannot stop this process
    too_big = f"reading it needs more memory than the limit of {memory_mib} MiB"
    try:
        data = sys.stdin.buffer.read()
        _limit_memory(memory_mib << 20, too_big)
        from .cut import join
        from .kinds import parse

        _answer(0, join(parse(data, extension, unpacked_mib)))
    except Unreadable as error:
        _answer(REFUSED, str(error))
    except ModuleNotFoundError:
        _answer(
            REFUSED, 'the gateway lacks the extra that reads documents; its operator can run pip install ".[documents]"'
        )
    except MemoryError:
        _answer(REFUSED, too_big)
    except Exception as error:  # a library's own message may quote the file
        _answer(REFUSED, too_big if isinstance(error.__context__, MemoryError) else DAMAGED)


def _limit_memory(limit: int, reason: str) -> None:
    """Watches the memory in use, since macOS does not enforce a limit that is set on a process."""
    import psutil

    def watch() -> None:
        process = psutil.Process()
        while process.memory_info().rss <= limit:
            time.sleep(0.02)
        _answer(REFUSED, reason)

    threading.Thread(target=watch, daemon=True).start()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Stops one huge allocation between two looks. Libraries map far more addresses than they use, hence the margin.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (limit + (1 << 30),) * 2)


def _answer(status: int, text: str) -> NoReturn:
    with _answering:
        sys.stdout.buffer.write(text.replace("\0", "").encode(errors="replace"))  # PostgreSQL cannot store NUL
        sys.stdout.buffer.flush()
        os._exit(status)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
