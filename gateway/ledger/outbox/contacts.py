"""When and where each person last wrote, on a platform that takes messages only for a while after that.

A person's contact is stored under each of their ids, so that one read tells whether a reply may leave.
"""

from msgspec.structs import replace

from ...model.address import Address, session_of_address
from ...model.documents import Contact, StoredReply
from ...model.message import Message
from ..tx import Tx
from . import history

KEPT_FOR = 90 * 86400
PRECISION = 60  # seconds; so that not every message rewrites the contact


async def note(tx: Tx, message: Message) -> None:
    """Record that a person has written, which opens their window and releases the replies that waited for it."""
    ids, wrote_at = message.contact_ids, min(tx.now, message.sent_at or tx.now)
    if not ids:
        return
    known = await tx.get(Contact, ids[0])
    is_news = not known or known.window_refused or known.held or known.route != message.route or {*ids} - {*known.ids}
    if known and not is_news and wrote_at < known.wrote_at + PRECISION:
        return
    contact = await load(tx, *ids)
    if wrote_at >= contact.wrote_at:
        contact.route, contact.wrote_at, contact.noted_at = message.route, wrote_at, tx.now
        contact.window_refused = False
        contact.name = "" if message.group else message.sender_name[:100] or contact.name
        if contact.held:
            contact.opened_at = tx.now
            if tx.now < wrote_at + (await tx.profile(message.channel)).window:
                await history.note_released(tx, contact.held)
    await _wake(tx, contact)
    save(tx, contact, KEPT_FOR if contact.due or not message.outsider else 2 * 86400)


async def link(tx: Tx, reply: StoredReply, recipient_ids: list[str]) -> None:
    """Link the address of a reply with the ids that the platform has reported for its recipient."""
    if not (recipient_ids and reply.address) or (address := Address.parse(reply.address)).kind != "user":
        return
    ids = [session_of_address(address.channel, "user", id) for id in (*recipient_ids, address.id)]
    known = await tx.get(Contact, address.session)
    if not {*ids} <= {address.session, *(known.ids if known else ())}:
        contact = await load(tx, *ids)
        await _wake(tx, contact)  # the window may be open under another id
        save(tx, contact)


async def load(tx: Tx, *ids: str) -> Contact:
    """Merge what is stored under these ids into one person's contact. The first id must be the most lasting."""
    found = {id: await tx.get(Contact, id) or Contact(id) for id in dict.fromkeys(ids)}
    # An id that was filed under someone else, as a phone number may be, moves here and brings no others.
    owners = {found[ids[0]].owner, *ids}
    for id in [id for one in found.values() if one.owner in owners for id in one.ids]:
        if id not in found and (other := await tx.get(Contact, id)) and other.owner in owners:
            found[id] = other
    own = [one for one in found.values() if one.owner in owners]
    return replace(
        max(own, key=lambda one: (one.wrote_at, one.window_refused)),
        ids=[*dict.fromkeys([found[ids[0]].owner, *found])],
        held=[*dict.fromkeys(id for one in found.values() for id in one.held)],
        invitation=await _latest(tx, {one.invitation for one in own} - {""}),
        opened_at=max(one.opened_at for one in own),
    )


async def _latest(tx: Tx, invitations: set[str]) -> str:
    """Choose the invitation that counts, for a person who was invited under two ids before the ids were linked."""
    if len(invitations) < 2:
        return next(iter(invitations), "")
    found = await tx.get_many(StoredReply, sorted(invitations))
    return max(found, key=lambda one: (one.state != "failed", one.changed_at)).id if found else ""


def save(tx: Tx, contact: Contact, kept_for: float = KEPT_FOR) -> None:
    """Store a contact that `load` has returned, under each of the person's ids."""
    for id in contact.ids:
        tx.put(replace(contact, id=id, due=tx.now + kept_for))


async def wake_waiting(tx: Tx, id: str) -> None:
    if (contact := await load(tx, id)).held:
        await _wake(tx, contact)
        save(tx, contact)


async def _wake(tx: Tx, contact: Contact) -> None:
    for reply in await tx.get_many(StoredReply, contact.held) if contact.held else ():
        if reply.state == "queued" and reply.due is not None:
            reply.due = tx.now
            tx.put(reply)
    contact.held = []
