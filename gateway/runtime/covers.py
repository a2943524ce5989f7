"""Knows which replies an entry has made, and so what each of its questions covers. It does no I/O."""

from collections import Counter
from typing import NamedTuple

from ..ledger.consent.changes import ONE_TIME
from ..ledger.consent.showing import Said
from ..ledger.outbox.replies import Target
from ..model.content import FileRef, Part
from ..model.documents import WAITS, Question, Step, StoredReply
from ..model.mentions import Mentioning
from ..support.ids import derive


class Uncovered(NamedTuple):
    """A reply of this entry that no question has covered yet."""

    said: Said
    opening: str  # the start of its text
    strand: str = ""
    node: str = ""


class Covers:
    def __init__(self, replies: list[StoredReply]) -> None:
        self._replies = replies
        self._stored = {(reply.step, reply.digest) for reply in replies}
        self._marks = {reply.step for reply in replies}
        self._counts: Counter[tuple[str, ...]] = Counter()
        self._uncovered: list[Uncovered] = []
        self._shown: set[tuple[str, str]] = set()  # each node with the digests that its earlier interrupts covered
        self._last_question = 0

    def count(self, place: str, *what: str) -> int:
        """Count one more of something in this entry."""
        self._counts[place, *what] += 1
        return self._counts[place, *what]

    def restart_nodes(self, node: str) -> None:
        """Forget what this node, or else every node, has done in this entry, since it is about to run from its top."""

        def stays(place: str) -> bool:
            return not (place and place.startswith(node))

        self._counts = Counter({what: count for what, count in self._counts.items() if stays(what[0])})
        self._uncovered = [made for made in self._uncovered if stays(made.node)]

    def identify(self, text: str, key: str, parts: list[Part], target: Target | None, place: str) -> tuple[Step, Said]:
        """Return the call that a reply is, and what identifies it in the outbox.

        A file's name identifies the reply, but a yes also covers the file's bytes.
        """
        files = [part for part in parts if isinstance(part, FileRef)]
        where = [target.address] if target else []
        what = [text, *where, *(file.name for file in files)]
        if isinstance(parts[0], Mentioning):
            what.append(" ".join(sorted(f"@{person.id}" for person in parts[0].people)))
        name = derive("key", key, *where) if key else derive("text", *what)
        mark = name if key else derive("text", place, *what, self.count(place, "text", *what))
        said = Said(mark, derive("text", *what, *(file.id for file in files)), target)
        said.parts = [] if (said.step, said.digest) in self._stored else parts
        return Step(kind="reply", name=name, mark=mark), said

    def is_new(self, said: Said) -> bool:
        """Whether the outbox lacks a reply of this identity. The caller must then post it."""
        if said.step in self._marks:
            return False
        self._marks.add(said.step)
        self._stored.add((said.step, said.digest))
        return True

    def add(self, made: Uncovered) -> None:
        self._uncovered.append(made)

    def take(self, step: Step, wanted: Question) -> list[Uncovered]:
        """Return the replies that a question covers, and set its `covers`: those since the previous question."""
        covered = [made for made in self._uncovered if step.covers(made.strand)]
        if wanted.of_graph:  # a node runs from its top each time, so also through what its earlier interrupts covered
            covered = [made for made in covered if (step.node, made.said.digest) not in self._shown]
        else:
            self._uncovered = [made for made in self._uncovered if not step.covers(made.strand)]

        def is_in_order(made: Uncovered) -> bool:
            return step.strand == WAITS or made.strand.partition("(")[0] == step.strand

        def cover(made: Uncovered) -> str:
            # A finished action or subgraph does not run again, so a later entry may leave its replies out.
            in_subgraph = wanted.of_graph and made.node != step.node
            return ONE_TIME * (made.said.in_action or in_subgraph) + made.said.digest

        wanted.covers = [cover(made) for made in covered if is_in_order(made)]
        wanted.covers += sorted(cover(made) for made in covered if not is_in_order(made))
        return covered

    def note_answered(self, step: Step, question: Question) -> None:
        self._shown |= {(step.node, digest) for digest in question.covers}
        self._last_question = max(self._last_question, question.id)

    def said_in_actions(self, known: list[Said]) -> list[Said]:
        """Return the replies that earlier entries made inside `run.once` since the previous question.

        This entry skipped those actions, but the handler's own question must still cover their replies.
        """
        marks = {said.step for said in known}
        return [
            Said(reply.step, reply.digest, Target.of(reply))
            for reply in self._replies
            if reply.in_action and not reply.part and reply.seq > self._last_question and reply.step not in marks
        ]
