"""The bytes of stored files, and what a store knows about itself."""

from .base import ExpiringDocument, Stored


class StoredFile(ExpiringDocument):
    id: str
    size: int
    record_id: int = 0  # of the run that stored it, or of the message that it is attached to
    replies: list[str] = []
    is_attachment: bool = False  # it came with a message, and is kept for as long as that message is


class StoreOrigin(Stored):
    """The store's identity, and its history of restores, moves and migrations. A store has at most one."""

    id: str = "origin"
    identity: str = ""  # names its marks of progress; see `store/rewind.py`
    restored_at: float = 0  # when it was last found to have gone back in time
    lost_since: float = 0  # the time that it had gone back to, if that is known
    is_copy: bool = False  # no commit was known to be missing then, but it had turned up at another place
    is_halted: bool = False  # unfinished work is being set aside for a person; nothing else may happen
    move: str = ""  # the same in both stores of the latest move
    has_moved: bool = False
    migration: tuple[int, int] | None = None  # the stage of an unfinished migration, and the position in it


class Chunk(Stored):
    id: str
    data: bytes
