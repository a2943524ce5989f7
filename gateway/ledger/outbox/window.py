"""When a platform's window is closed, a reply waits, and the person is sent an invitation to write."""

from msgspec.structs import replace

from ...model.address import Address
from ...model.documents import Contact, Record, StoredReply
from ..tx import Tx
from . import contacts, replies
from .replies import Content, Target

LONGEST_WAIT = 7 * 86400
DAY = 86400  # between two invitations to one person
MARGIN = 120  # seconds; the window must still be open when the message arrives


async def is_open(tx: Tx, reply: StoredReply) -> bool:
    """Whether the platform's window lets the reply leave. If not, this makes the reply wait or fail.

    The reply's route is updated to the one that the person last used.
    """
    profile = await tx.profile(reply.channel)
    if not profile.window:
        return True
    id = Address.parse(reply.address).session
    contact = await tx.get(Contact, id) or Contact(id)
    if reply.outbox or tx.now > reply.record_id / 1e6 + profile.window - MARGIN:  # its own route has closed
        reply.route = contact.route or reply.route
    reply.queued_at = max(reply.queued_at, contact.opened_at)
    if reply.kind == "invitation" and contact.invitation not in ("", reply.id):
        await replies.withdraw(tx, reply.id, "the person has been invited under another id")
        return False
    if reply.kind == "invitation" and not reply.doubt_since and not await _has_its_reply(tx, reply):
        contacts.save(tx, replace(await contacts.load(tx, id), invitation=""))  # any other reply sends its own
        await replies.withdraw(tx, reply.id, "the reply that this invitation quotes no longer waits")
        return False
    is_recent = tx.now < contact.wrote_at + profile.window - MARGIN
    if (
        reply.kind == "invitation"
        or reply.doubt_since
        or (is_recent and not (contact.window_refused and profile.invites))
    ):
        return True
    hours = f"{profile.window / 3600:g}"
    closed = f"the {hours}-hour window is closed: the person has not written within {hours} hours"
    if profile.invites and (reply.outbox or contact.wrote_at or contact.window_refused):
        await _invite_and_wait(tx, reply, await contacts.load(tx, id), closed)
    elif contact.wrote_at:
        await replies.close(tx, reply, "failed", f"{closed}, and the account has no `template`")
    else:  # they may have written before this store began, and the platform says if not
        return True
    return False


async def _has_its_reply(tx: Tx, invitation: StoredReply) -> bool:
    quoted = await tx.get(StoredReply, invitation.step)
    return quoted is not None and quoted.state == "queued"


def can_wait(reply: StoredReply) -> bool:
    return bool(reply.address) and reply.kind != "invitation"


async def take_refusal(tx: Tx, reply: StoredReply, reason: str) -> None:
    """Record that the platform says the window is closed, whatever our clock says.

    The reply returns to its place in the outbox.
    """
    contact = await contacts.load(tx, Address.parse(reply.address).session)
    if contact.noted_at <= reply.changed_at:  # or they have written since the attempt
        contact.window_refused = True
        contacts.save(tx, contact)
    await replies.enqueue(tx, reply, reason, behind_another=True)
    await _make_first_due(tx, reply.session)


async def _make_first_due(tx: Tx, session: str) -> None:
    """Make only the oldest queued reply due. Refusals arrive in any order, so a later reply may be due by then."""
    first, *later = queue = await tx.find(StoredReply, "outbox", session)
    if first.due is None and all(reply.state == "queued" for reply in queue):
        first.due = tx.now
        tx.put(first)
        for reply in later:
            if reply.due is not None:
                reply.due, reply.substate = None, ""
                tx.put(reply)


async def _invite_and_wait(tx: Tx, reply: StoredReply, contact: Contact, closed: str) -> None:
    """Make a reply wait for the person to write, and invite them at most once a day.

    The reply fails if it waits too long.
    """
    invitation = await tx.get(StoredReply, contact.invitation) if contact.invitation else None
    until = reply.queued_at + LONGEST_WAIT
    if invitation and invitation.changed_at < reply.queued_at - (DAY if invitation.state != "failed" else 0):
        invitation = None  # it is of an earlier day, or failed before this reply came
    elif invitation and invitation.changed_at < contact.noted_at:  # it has been answered, so another is due in a day
        if tx.now >= invitation.changed_at + DAY:
            invitation = None
        else:
            until = min(until, invitation.changed_at + DAY)
    if invitation and invitation.state == "failed":
        return await replies.close(tx, reply, "failed", f"{closed}, and the template failed: {invitation.reason}")
    if tx.now >= reply.queued_at + LONGEST_WAIT:
        return await replies.close(tx, reply, "failed", f"{closed}, and has not answered the template for 7 days")
    if invitation is None:
        target = Target(reply.channel, f"{contact.owner} invitation", reply.route, reply.address, reply.to)
        record = await tx.need(Record, reply.record_id)
        variables = {"text": reply.summary, "name": contact.name, **reply.variables}
        content = Content("invitation", reply.id, [""], target=target, variables=variables)
        (contact.invitation,) = await replies.post(tx, record, content, showing=await tx.next_id())
    if reply.substate != "held":
        reply.enter("queued", tx.now, "the reply waits until the person answers the invitation template")
        await replies.tell_colleague(tx, reply, "desk_held")
    reply.substate, reply.due = "held", until
    contact.held = [*dict.fromkeys([*contact.held, reply.id])]
    tx.put(reply)
    contacts.save(tx, contact)
    return await _make_first_due(tx, reply.session)
