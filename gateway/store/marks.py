"""Marks are small files outside the store that record its latest commit.

Restoring a backup leaves the marks alone, so a store that is behind its marks has gone back in time. Beside the marks,
an empty file names each place at which the store was served, so one that turns up elsewhere is known to be a copy.
"""

import fcntl
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..support.ids import derive
from ..support.logs import log

SIZE = 128  # each write replaces the last, and fits in one disk sector


class LatestCommit(NamedTuple):
    """A writer's latest commit that is known to be durable."""

    writer: str = ""
    commits: int = 0  # grows with each commit
    at: float = 0  # by the store's clock


def why_unfit(folder: Path, store_file: Path | None) -> str:
    """Why marks in this folder would not show a restore; empty if they would."""
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if not (folder.is_absolute() and existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        problem = "cannot be written"
    elif store_file and folder.resolve().is_relative_to(store_file.resolve().parent):
        problem = "is inside the store's folder"
    else:
        return ""
    return f"{folder} {problem}, so a store that is put back from a backup may go unnoticed; set state_dir"


def _is_in_use(mark: Path) -> bool:
    """Whether the process that writes this mark is still running."""
    folder = os.open(mark.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # or two processes that asked at once could take each other for the writer
        with suppress(FileNotFoundError), mark.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(folder)
    return False


class Marks:
    """The marks of one store, with a file for each writer."""

    def __init__(self, folder: Path, places: Sequence[str] = ()) -> None:
        """`places` are where this process reaches the store."""
        self._folder = folder
        self._places = {folder / f"{derive(place)}.place" for place in places}
        self._own: int | None = None
        self._has_failed = False

    def read(self) -> list[LatestCommit]:
        found = []
        with suppress(OSError):
            for file in self._folder.iterdir():
                with suppress(OSError, ValueError):  # a place is empty, and a power cut can leave a mark so
                    found.append(msgspec.json.decode(file.read_bytes(), type=LatestCommit))
        return found

    def are_from_elsewhere(self) -> bool:
        """Whether the store has been served, but never at one of these places.

        Release 0.3.0 named no place. But while it runs, it serves another store, or this one would not have migrated.
        """
        with suppress(OSError):
            is_in_use = any(map(_is_in_use, self._folder.iterdir()))  # first, since a writer names its places first
            known = {*self._folder.glob("*.place")}
            return known.isdisjoint(self._places) if known else is_in_use
        return False

    def note_places(self) -> None:
        with suppress(OSError):  # `write` warns of it
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for place in self._places:
                place.touch(mode=0o600)

    def write(self, progress: LatestCommit) -> None:
        """Record a commit, without fsync. A mark that lags can miss a rewind, but never raises a false alarm."""
        try:
            if self._own is None:
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._own = os.open(self._folder / progress.writer, os.O_WRONLY | os.O_CREAT, 0o600)
                fcntl.flock(self._own, fcntl.LOCK_SH)
            os.pwrite(self._own, msgspec.json.encode(progress).ljust(SIZE), 0)
        except OSError as error:
            if not self._has_failed:
                log.warning("mark_not_written", reason=str(error), advice="a restore may go unnoticed; set state_dir")
            self._has_failed = True

    def delete_earlier(self, earlier: list[LatestCommit]) -> None:
        """Delete the marks of processes that have ended. This process's newer mark replaces them."""
        for progress in earlier if self._own is not None and not self._has_failed else ():
            with suppress(OSError):
                if not _is_in_use(path := self._folder / progress.writer):
                    path.unlink()

    def close(self) -> None:
        if self._own is not None:
            os.close(self._own)
            self._own = None
