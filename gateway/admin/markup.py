"""Turns a reply's Markdown into a tree that the console builds elements from, so no HTML is ever parsed there."""

from typing import Any

from markdown_it.token import Token

from ..channel.markdown import Markdown

Node = str | dict[str, Any]  # a text, or an element with `tag`, `children` and perhaps `href`, `start` or `align`


class _Parser(Markdown):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("http://", "https://", "mailto:"))


# HTML and reference definitions stay text. Loading a picture would tell its host that an operator is reading.
_PARSER = _Parser("js-default", without=["reference", "image"])


def tree(text: str) -> list[Node]:
    """A text is shown as it was written if it is too dense to parse, or if rendering would lose some of it."""
    tokens = _PARSER.read_whole(text)
    return [_element("pre", text)] if tokens is None else _nest(tokens)


def _element(tag: str, *children: Node) -> dict[str, Any]:
    return {"tag": tag, "children": [*children]}


def _nest(tokens: list[Token]) -> list[Node]:
    open_elements = [root := _element("")]
    for token in tokens:
        if token.hidden:  # the paragraphs of a tight list
            continue
        if token.nesting < 0:
            open_elements.pop()
        elif token.nesting > 0:
            open_elements[-1]["children"].append(element := _element(token.tag) | _attributes(token))
            open_elements.append(element)
        else:
            open_elements[-1]["children"] += _leaves(token)
    return list(root["children"])


def _attributes(token: Token) -> dict[str, str]:
    found = {name: str(token.attrs[name]) for name in ("href", "start") if name in token.attrs}
    style = str(token.attrs.get("style", ""))  # a cell's alignment; the page's policy forbids inline styles
    return found | ({"align": style.removeprefix("text-align:")} if style else {})


def _leaves(token: Token) -> list[Node]:
    match token.type:
        case "inline":
            return _nest(token.children or [])
        case "softbreak" | "hardbreak" | "hr":
            return [_element(token.tag)]
        case "code_inline":
            return [_element("code", token.content)]
        case "fence" | "code_block":
            return [_element("pre", token.content)]
    return [token.content]
