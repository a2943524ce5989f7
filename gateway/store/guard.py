"""Checks each commit of a store that this process serves, for signs that the store has gone back in time."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ..model.documents import StoreOrigin
from .marks import LatestCommit, Marks

HALTED = "the store has gone back in time, and its unfinished work is being held for a person"


class Holding(partial[Any]):
    """A transaction that holds work for a person after a rewind. No other kind runs while a store is halted."""


class Guard:
    """Detects a store that has gone back in time, for `rewind.watch` to act on.

    A store calls `halts` before each commit, and `note` after it.
    """

    def __init__(
        self, origin: StoreOrigin, folder: Path, places: Sequence[str], on_new_origin: Callable[[StoreOrigin], None]
    ) -> None:
        self._folder, self._places, self._on_new_origin = folder, places, on_new_origin
        self._start_from(origin)

    def _start_from(self, origin: StoreOrigin) -> None:
        self.origin, self.has_gone_back = origin, False
        self.progress, self._commits_of_all = LatestCommit(), 0
        self.marks = Marks(self._folder / origin.identity, self._places)
        self.marks.note_places()
        self._on_new_origin(origin)

    def halts(self, origin: StoreOrigin, has_our_progress: bool, commits_of_all: int = 0) -> bool:
        """Whether only `Holding` transactions may run, given what the store holds now."""
        if origin.restored_at > self.origin.restored_at:  # a rewind has been noticed, here or elsewhere
            self.marks.close()
            self._start_from(origin)
        elif not has_our_progress or commits_of_all < self._commits_of_all or origin.identity != self.origin.identity:
            self.has_gone_back = True
        self._commits_of_all = commits_of_all
        return self.has_gone_back or origin.is_halted

    def note(self, progress: LatestCommit) -> None:
        if not self.has_gone_back:
            self.progress = progress
            self.marks.write(progress)
