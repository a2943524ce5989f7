"""An agent's Markdown, as the built-in adapters read it."""

from markdown_it import MarkdownIt


class _Parser(MarkdownIt):
    def normalizeLink(self, url: str) -> str:
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link


# HTML and reference definitions stay text: parsed, they would vanish from the reply.
parser = _Parser("js-default").disable("reference")

_PLAIN = {"paragraph_open", "paragraph_close", "inline", "text", "softbreak", "hardbreak"}


def markup_in(text: str) -> set[str]:
    """The kinds of markup in a text, by markdown-it's token names; empty for plain prose."""
    return {token.type for block in parser.parse(text) for token in (block, *(block.children or ()))} - _PLAIN
