"""An agent's Markdown as Slack's mrkdwn, in which it can mention nobody.

Every mention starts with `<`. All text is escaped, so the only `<` that remain are those written here, for a link to
the web and in `mention`. A reply is converted after it has been split, so no cut falls inside an escape or a link.
"""

import html
import re
from collections.abc import Iterator
from itertools import groupby
from urllib.parse import quote

from markdown_it.tree import SyntaxTreeNode as Node

from gateway import Mention

from ..layout import MARKS, Layout, target_of
from ..markup import is_web_link, parse_to_send
from .ids import USER_ID

MAX_CHARACTERS = 3000  # of a section
MAX_BYTES = 4000  # of a text that `chat.update` takes
_GAP = "\u200b"  # a space of no width
_TO_FULL_WIDTH = 0xFEE0
# These begin with their character, and only then look behind it, which makes a search many times quicker.
_EVERYONE = re.compile(r"@(?<![^\W_]@)(?=(?:here|channel|everyone|group)(?![^\W_]))", re.IGNORECASE)
# Markdown needs two tildes to strike text through, but Slack needs only one. `~/a ~/b` and `1~2~3` are no such pair.
_TILDE_PAIR = re.compile(r"~(?<![A-Za-z0-9]~)(?=[^\s~])([^~]*+)(?<=\S)~(?![A-Za-z0-9/])")


async def to_mrkdwn(text: str, people: list[Mention]) -> str:
    """The mentions, then the text. Markdown that would grow past Slack's limits goes as it is written."""
    mentions = " ".join(map(mention, people))

    def after_mentions(body: str) -> str:
        return "\n\n".join(filter(None, (mentions, body)))

    body = _LAYOUT.write(await parse_to_send(text))
    whole = after_mentions(body)
    fits = len(whole) <= MAX_CHARACTERS and len(whole.encode()) <= MAX_BYTES
    return whole if fits and body.strip() else after_mentions(inert(text))


def mention(person: Mention) -> str:
    return f"<@{person.id}>" if USER_ID.fullmatch(person.id) else inert(f"@{person.name}")


def inert(text: str) -> str:
    """Escape a text for mrkdwn. A bare `@here` is broken too, in case Slack ignores our request not to parse it."""
    return _EVERYONE.sub(f"@{_GAP}", _escaped(text))


def inert_label(text: str) -> str:
    """For a button, a decision or a file's name, where an escape might show as it is."""
    return _EVERYONE.sub(f"@{_GAP}", re.sub(r"<(?=[!@#])", "＜", text))


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)


def _code(text: str) -> str:
    """Slack knows no longer fence, so one within the code is broken."""
    return _escaped(text).replace("```", f"`{_GAP}`{_GAP}`")


def _bold(node: Node) -> str:
    return _marked(_inline(node, "*"), "*")


def _marked(text: str, mark: str) -> str:
    """A mark ends with its line."""
    return "\n".join(f"{mark}{line}{mark}" if line else "" for line in text.split("\n"))


def _inline(parent: Node, open_marks: str = "") -> str:
    """Slack obeys a mark only at the edge of a word, so a gap is put between a mark and a letter or Chinese."""
    pieces: list[str] = []
    follows_mark = False
    for span, is_marked in _spans(parent, open_marks):
        if pieces and ((is_marked and _joins(pieces[-1][-1])) or (follows_mark and _joins(span[0]))):
            pieces.append(_GAP)
        pieces.append(span)
        follows_mark = is_marked
    return "".join(pieces)


def _spans(parent: Node, open_marks: str) -> Iterator[tuple[str, bool]]:
    """The mrkdwn of each child, and whether it has marks at its edges.

    Adjacent texts are joined before they are escaped. Otherwise `&#64;here`, which is two nodes, would become `@here`.
    """
    for is_text, nodes in groupby(parent.children, lambda node: node.type in ("text", "text_special")):
        if is_text:
            spans = [(inert(_text([*nodes], open_marks)), False)]
        else:
            spans = [(_span(node, open_marks), node.type in (*MARKS, "code_inline")) for node in nodes]
        yield from (pair for pair in spans if pair[0])


def _text(nodes: list[Node], open_marks: str) -> str:
    """Slack has no escape, so an escaped mark that Slack could pair with another becomes its full-width form."""
    text = "".join(node.content for node in nodes)
    paired = {mark for mark in "*_~`" if text.count(mark) > 1 or mark in open_marks}
    pieces, at = [], 0
    for node in nodes:
        could_act = node.type == "text_special" and node.content in paired and not _is_idle(text, at)
        pieces.append(chr(ord(node.content) + _TO_FULL_WIDTH) if could_act else node.content)
        at += len(node.content)
    return _TILDE_PAIR.sub(r"～\1～", "".join(pieces))


def _is_idle(text: str, at: int) -> bool:
    """Whether Slack ignores the mark at this place, as in a_b and 2 * 3."""
    neighbours = text[max(0, at - 1) : at] + text[at + 1 : at + 2]
    return text[at] != "`" and bool(re.fullmatch(r"[A-Za-z0-9]{2}|  ", neighbours))


def _joins(character: str) -> bool:
    return character.isalnum() or character > "~"


def _span(node: Node, open_marks: str) -> str:
    match node.type:
        case "softbreak" | "hardbreak":
            return "\n"
        case "code_inline":
            return _escaped(node.content if "`" in node.content else f"`{node.content}`")
        case "url":
            return _link(node.content, "")
        case "link" | "image":
            label = "".join(
                " " if part.type.endswith("break") else part.content
                for part in node.walk(include_self=False)
                if not (part.children or part.is_nested)
            )
            return _link(target_of(node), label)
    mark = MARKS.get(node.type, "")
    inner = _inline(node, open_marks + mark)
    return inner if mark in open_marks else _marked(inner, mark)


def _link(url: str, label: str) -> str:
    """Any other target stays text, since `<!channel|label>` and `<@U1|label>` have the form of a link."""
    label = "" if label == url else label
    if not is_web_link(url):
        return inert(f"{label} ({url})" if label and url else label or url)
    target = _escaped(re.sub(r"[\s|]", lambda found: quote(found[0]), url))
    return f"<{target}|{inert(label)}>" if label else f"<{target}>"


_LAYOUT = Layout(inline=_inline, bold=_bold, code=_code, bullet="•", indent=4)
