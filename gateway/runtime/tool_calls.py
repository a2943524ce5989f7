"""The part of `Run` that only the gateway's own tool loop calls."""

from functools import partial

from msgspec.structs import replace

from ..ledger.inbox import handovers, reminders, requests, runs, turns, usage
from ..ledger.outbox import files
from ..ledger.tx import Tx
from ..model.content import File, FileRef
from ..model.documents import Body, Record, Request, ToolCall, ToolKeys
from ..model.mentions import can_be_mentioned, mentions_of
from .frameworks import FrameworkRun
from .once import keep_file


class ToolRun(FrameworkRun):
    @property
    def has_a_chat(self) -> bool:
        """Whether the sender can write again. Another system's event cannot."""
        return not self._channels[self._record.channel].only_receives

    @property
    def account(self) -> str:
        return self._record.channel

    async def check_budget(self, budget: usage.Budget) -> None:
        """Raise `OverBudget` if the day's tokens are used up."""
        await self._lease.store.view_with_retry(partial(usage.check, record=self._record, budget=budget))

    async def count_turn(self, budget: usage.Budget, used: usage.Used) -> bool:
        """Record a model's turn, even while the run is being stopped. True if it has used up the total budget."""
        return await self._lease.write(partial(usage.count, claimed=self._record, budget=budget, used=used))

    @property
    def has_calls(self) -> bool:
        return bool(self._entry.calls)

    def note_call(self, call: ToolCall) -> None:
        """Give a call its state in the history. That is stored when the entry ends, or before the next write."""
        self._entry.calls = {**(self._entry.calls or {}), call.number: call}

    def note_request(self, request: Request | None) -> None:
        """Say which request the next question is about, so that it is open whenever that question is asked."""
        self._entry.request = request

    async def begin_call(self, call: ToolCall, keys: ToolKeys | None) -> None:
        """Store that a write is about to be made, so that the history has it even after a crash."""

        async def store(tx: Tx, record: Record) -> None:
            await turns.note(tx, record, told)
            await requests.end(tx, record)
            known = await tx.get(ToolKeys, keys.id) if keys else None
            if keys and not (known and keys.recipes.items() <= known.recipes.items()):
                tx.put(replace(keys, recipes=(known.recipes if known else {}) | keys.recipes))

        self.note_call(call)
        told = self._entry.told()
        await self._calls.make(self._journal.write(store))

    async def keep_file(self, file: File) -> FileRef:
        """Store a file for as long as the message. This works even while the run is being stopped."""

        async def attach(tx: Tx) -> None:
            await runs.require_lease(tx, self._record)
            body = await tx.need(Body, self._record.id)
            body.message.stored_files = [*body.message.stored_files, ref]
            tx.put(body)
            await files.keep_with_message(tx, ref, body.id)

        ref = await keep_file(self._lease, file)
        await self._lease.write(attach)
        return ref

    async def open_request(self, request: Request) -> bool:
        """Note that this message asks for a call. Returns False if another message has the same request open."""
        return await self._calls.make(self._journal.write(partial(requests.open_one, request=request, lasts=0)))

    async def end_request(self) -> None:
        await self._calls.make(self._journal.write(requests.end))

    async def open_requests(self) -> dict[int, Request]:
        """Return the requests of the sender's other messages in this conversation, by those messages' numbers."""
        return await self._calls.make(self._write(partial(requests.of_sender, record=self._record)))

    async def is_handed_over(self) -> bool:
        return bool(await self._lease.store.view_with_retry(partial(handovers.of, message=self._message)))

    async def now(self) -> float:
        """The time by the store's clock, which is the one that ends a wait."""

        async def read(tx: Tx) -> float:
            return tx.now

        return await self._lease.store.view(read)

    async def set_reminder(self, at: float, text: str, due: str, request: Request) -> None:
        """Have the Markdown `due` sent to this chat at that time. Raises `Refused` if the sender has too many."""
        channel, message = self._channels[self._record.channel], self._message
        people = mentions_of([message.sender], message) if message.group and can_be_mentioned(message.sender) else []
        parts = await channel.renderer.render(due, channel.room_for(people))
        reminder = reminders.Reminder(at, text, request, parts, people)
        await self._calls.make(self._journal.write(partial(reminders.add, message=message, reminder=reminder)))

    async def reminders(self) -> dict[int, Request]:
        """Return the reminders that the sender has set in this conversation, by their records' numbers."""
        return await self._calls.make(self._write(partial(reminders.of_sender, message=self._message)))

    async def withdraw_request(self, record_id: int) -> bool:
        """Cancel the message with one of those requests. Returns False if the request has ended meanwhile."""

        async def withdraw(tx: Tx) -> bool:
            await runs.may_go_on(tx, self._record)
            is_reminder = (record := await tx.get(Record, record_id)) and record.kind == "reminder"
            notice = "reminder_withdrawn" if is_reminder else "request_withdrawn"
            return await requests.close(tx, record_id, notice, f"withdrawn in answer to {self._record.key}")

        return await self._calls.make(self._write(withdraw))

    async def close_for_other_terms(self) -> None:
        """If this message has an open request, tell both sides that its terms have changed, and cancel the message."""
        close = partial(requests.close, id=self._record.id, notice="terms_changed", reason=requests.TERMS_CHANGED)
        if await self._calls.make(self._write(close)):
            raise self._entry.stop()
