"""What people see of a question: the question with what it covers, its repeats, and how it was decided."""

from dataclasses import dataclass, field

from ...model.content import Part
from ...model.documents import Body, Profile, Question, Record, StoredReply
from ...model.language import Language
from ...model.mentions import Mention, Mentioning
from ...model.states import IN_OUTBOX
from .. import last_word
from ..outbox import edits, replies
from ..outbox.replies import Content, Target
from ..tx import Tx
from . import facts, naming


@dataclass
class Said:
    """A reply that an entry has made."""

    step: str
    digest: str
    target: Target | None = None
    parts: list[Part] = field(default_factory=list)  # only if this text is not stored
    in_action: bool = False  # it was made inside `run.once`, so no later entry makes it again
    variables: dict[str, str] | None = None  # for the template, if the reply is shown again outside the window


@dataclass
class Asking:
    """Everything needed to ask a question, as a run hands it over when it stops."""

    question: Question
    covered: list[Said]
    replaces: int = 0  # an earlier asking of the same question
    parts: list[str] = field(default_factory=list)
    target: Target | None = None
    labels: list[str] = field(default_factory=list)  # of its buttons
    hint: str = ""  # it stands in for the buttons
    mention_hint: str = ""  # the parts leave room for both
    timeout: float | None = None
    remind: float | None = None
    mentions: list[Mention] = field(default_factory=list)
    room: int = 0  # how much of the first part the mentions take up


async def show(tx: Tx, record: Record, question: Question, asking: Asking, target: Target) -> None:
    """Post a new question, right after the replies that it covers in its chat."""
    in_sight = [s for s in asking.covered if (s.target.session if s.target else record.session) == target.session]
    for said in asking.covered:
        if said.parts and said not in in_sight:  # it has changed, and was held back until now
            content = Content("reply", said.step, said.parts, said.digest, target=said.target, variables=said.variables)
            await replies.post(tx, record, content)
    question.context = await _show_covered(tx, record, question, in_sight) if in_sight else []
    parts, hint, profile = asking.parts, asking.hint, await tx.profile(target.channel)
    if record.request and record.request.number == question.key:  # a tool's question says how to refuse it
        parts = [*parts[:-1], parts[-1].replace(naming.CODE_MARK, question.code)]
        question.text = question.text.replace(naming.CODE_MARK, question.code)
    if await _must_be_named(tx, record, question):
        how = _how_to_name(profile, question, question.language)
        if replies.fit_together(profile, parts[-1], hint, *how, question.mention_hint, spare=asking.room):
            hint = "\n\n".join(filter(None, (hint, *how)))
        elif not asking.labels:
            parts = [*parts, *how]
    hint = "\n\n".join(filter(None, (hint, question.mention_hint)))
    buttons = naming.buttons(question, asking.labels)
    first = Mentioning(parts[0], asking.mentions) if asking.mentions else parts[0]
    content = Content("question", question.step, [first, *parts[1:]], "", question.id, target, buttons, hint)
    question.parts = await replies.post(tx, record, content, showing=question.id)


async def _must_be_named(tx: Tx, record: Record, question: Question) -> bool:
    """Whether a bare answer would not count, so that the question must explain how to answer with its code."""
    if not question.own or (question.approval and tx.rules.named_only):
        return True
    if not (question.approval or question.choices):
        return False
    message = (await tx.need(Body, record.id)).message
    return not facts.is_quiet(await last_word.around(tx, message, record.thread), tx.now, 0)


def _how_to_name(profile: Profile, question: Question, language: Language | None) -> list[str]:
    notice = profile.notice("how_to_approve" if question.approval else "how_to_answer", language) or [naming.CODE_MARK]
    return [part.replace(naming.CODE_MARK, question.code) for part in notice]


async def _show_covered(tx: Tx, record: Record, question: Question, covered: list[Said]) -> list[str]:
    """Return the ids of the replies that a question covers.

    They are sent again unless they are the bot's latest in that chat.
    """
    showings: dict[tuple[str, str], list[StoredReply]] = {}
    for reply in await tx.owned_by(StoredReply, record.id):
        if reply.part == 0:
            showings[reply.step, reply.digest] = []
        showings[reply.step, reply.digest].append(reply)
    stored = [showings.get((said.step, said.digest), []) for said in covered]
    ids = [reply.id for parts in stored for reply in parts]
    with_previews = 2 * len(ids) + 1
    latest = await tx.find(StoredReply, "session", question.session, with_previews, newest=True)
    if all(stored) and {*ids} == {*[reply.id for reply in latest if reply.kind != "preview"][: len({*ids})]}:
        return ids
    ids = []
    for number, (said, shown) in enumerate(zip(covered, stored, strict=True)):
        parts = said.parts or [reply.as_part for reply in shown]
        variables = said.variables or (shown[0].variables if shown else None)
        content = Content("reply", said.step, parts, said.digest, target=said.target, variables=variables)
        ids += await replies.post(tx, record, content, showing=f"{question.id} {number}")
    return ids


async def show_again(tx: Tx, question: Question, to: Record) -> None:
    """Reply to a message that did not count with the question, all that it covers, and its code."""
    parts = await _with_code(
        tx, question, await tx.get_many(StoredReply, question.context + question.parts), to.language
    )
    await _reply_about(tx, question, to, Content("repeat", "", parts, question=question.id))


async def remind(tx: Tx, record: Record, question: Question) -> None:
    """Show an open question again where it was put, with its mentions and buttons, unless it has yet to leave."""
    *_, last = shown = await tx.get_many(StoredReply, question.context + question.parts)
    if last.state in IN_OUTBOX:
        return
    parts = await _with_code(tx, question, shown, question.language)
    first = len(question.context)
    if isinstance(mentioning := shown[first].as_part, Mentioning):
        parts[first] = Mentioning(str(parts[first]), mentioning.people)
    parts[:0] = (await tx.profile(last.channel)).notice("still_open", question.language)
    target = Target.of(last)
    await replies.post(tx, record, Content("repeat", "", parts, "", question.id, target, (*last.choices,)), question.id)


async def _with_code(tx: Tx, question: Question, shown: list[StoredReply], language: Language | None) -> list[Part]:
    """The question's parts again. If they lack its code, how to answer is added, in `language`."""
    parts: list[Part] = [reply.as_text if reply.question else reply.as_part for reply in shown]
    if question.code not in (last := shown[-1].as_text):
        profile = await tx.profile(shown[-1].channel)
        advice = _how_to_name(profile, question, language)
        if question.mention_hint:  # this line stays last, and takes the language of the advice above it
            last = last.removesuffix(f"\n\n{question.mention_hint}")
            advice += profile.notice("mention", language)
        parts[-1:] = replies.joined(profile, last, *advice)
    return parts


async def tell_decider(tx: Tx, question: Question, to: Record) -> None:
    """Tell whoever has decided someone else's request what they decided, unless the question will show it."""
    first, last = await tx.need(StoredReply, question.parts[0]), await tx.need(StoredReply, question.parts[-1])
    profile = await tx.profile(to.channel)
    if not (question.own or (profile.shows_decisions and last.choices and last.platform_id)):
        notice = "you_approved" if question.granted else "you_refused" if question.approval else "you_answered"
        parts = replies.joined(profile, *profile.notice(notice, to.language), _echo(profile, question, first))
        await _reply_about(tx, question, to, Content("notice", notice, [*parts]))


async def tell_of_closing(tx: Tx, record: Record, key: str, notice: str) -> None:
    """Tell whoever was asked to approve someone else's call, and has not refused it, what became of it."""
    asked = [
        question for question in await tx.owned_by(Question, record.id) if question.key == key and not question.own
    ]
    if not asked or not ((question := asked[-1]).state == "open" or question.granted):
        return
    first, last = await tx.need(StoredReply, question.parts[0]), await tx.need(StoredReply, question.parts[-1])
    if first.attempts and first.state != "failed" and not first.erased:
        profile = await tx.profile(last.channel)
        parts = replies.joined(profile, *profile.notice(notice, question.language), _echo(profile, question, first))
        await replies.post(tx, record, Content("notice", f"{notice} {question.id}", [*parts], target=Target.of(last)))


def _echo(profile: Profile, question: Question, part: StoredReply) -> str:
    """The first part of a closed question, without its quotations, or a last paragraph that says how to answer it."""
    text = part.text.partition("\n\n" + "".join(profile.notice("they_wrote", question.language)))[0]
    start, _, end = text.rpartition("\n\n")
    return start if start and question.code in end else text


async def tell_how_to_refuse(tx: Tx, question: Question, to: Record) -> None:
    """Reply to an approver whose answer named the question, and was neither a plain yes nor a no."""
    profile = await tx.profile(to.channel)
    texts = [*profile.notice("not_plain", to.language), *profile.notice("how_to_refuse", to.language)]
    parts = replies.joined(profile, *(text.replace(naming.CODE_MARK, question.code) for text in texts))
    await replies.post(tx, to, Content("notice", "not_plain", [*parts]))


async def _reply_about(tx: Tx, question: Question, to: Record, content: Content) -> None:
    """It is stored with the message that asked, so that erasing that message finds these words too."""
    content = content._replace(target=await replies.own_target(tx, to))
    asker = await tx.need(Record, question.record_id)
    to.prompted += await replies.post(tx, asker, content, showing=f"{question.id} {to.id}")


async def show_decision(tx: Tx, question: Question) -> None:
    last = await tx.need(StoredReply, question.parts[-1])
    profile = await tx.profile(last.channel)
    if profile.shows_decisions and last.choices:  # an erased one has none
        by = question.decision.by if question.decision else ""
        await edits.post_edit(tx, last, last.text, decision_text(question, last, profile), by)


def decision_text(question: Question, shown: StoredReply, profile: Profile) -> str:
    """What stands in place of a closed question's buttons."""
    if question.decision is None or question.decision.is_neither:
        return (profile.notice("closed", question.language) or ["-"])[0]
    if question.approval:
        return f"{'✓' if question.granted else '✗'} {shown.choices[not question.granted].label}"
    return f"✓ {question.decision.text[:100]}"
