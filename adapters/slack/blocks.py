"""Block Kit and rich text, as an agent reads them. What is unknown or malformed is marked with its type."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from gateway import SHAPE_ERRORS

from ..readable import marked, run_together
from . import mrkdwn

Node = dict[str, Any]

MAX_INDENT = 8  # as in Slack's editor
_MARKS = {"code": "`", "italic": "_", "bold": "**", "strike": "~~"}  # from the innermost
# The fields that each layout shows, from top to bottom.
_LAYOUTS = {
    "actions": "elements",
    "card": "hero_image icon title subtitle body subtext actions",
    "carousel": "elements",
    "container": "icon title rich_text_title subtitle child_blocks",
    "context_actions": "elements",
    "action_cell": "element",
    "header": "text",
    "input": "label element hint",
    "plan": "title tasks",
    "rich_text": "elements",
    "section": "text fields accessory",
}
# The fields of what is shown after a marker, since its words alone would not say what it is.
_CHOICES = "placeholder initial_option initial_options options option_groups"
_MARKED = {
    "alert": "level text",
    "auth_provider": "name description connected_identity connected_context accessory",
    "button": "text url",
    "datepicker": "placeholder initial_date",
    "icon_button": "text",
    "image": "title alt_text image_url",
    "task_card": "title status details output sources",
    "timepicker": "placeholder initial_time",
    "video": "title description author_name provider_name alt_text title_url video_url",
    "workflow_button": "text",
    **dict.fromkeys(("checkboxes", "multi_static_select", "overflow", "radio_buttons", "static_select"), _CHOICES),
}
# The fields of what has no type: an option, a group of options, or a task of a plan.
_UNTYPED = "label title text status description details output sources options"
_LINKS = {
    "attachment_mention",
    "canvas",
    "citation",
    "file",
    "link",
    "list_record",
    "message_mention",
    "url",
    "work_object_mention",
    "workflow_mention",
}
_REFERENCES = {
    "broadcast": "@{range}",
    "channel": "#{channel_id}",
    "color": "{value}",
    "tag": "{text}",
    "team": "@{team_id}",
    "text": "{text}",
    "raw_text": "{text}",
    "usergroup": "@{usergroup_id}",
}


def lines(pieces: Iterable[str]) -> str:
    return "\n".join(piece.rstrip("\n") for piece in pieces if piece.strip())


def quote(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.splitlines())


class Reader:
    """Reads content, and notes the people and pictures that it meets. The mentions of `bot` are left out."""

    def __init__(self, bot: str = "") -> None:
        self._bot = bot
        self.mentioned: set[str] = set()
        self.pictures: list[Node] = []

    def mrkdwn(self, text: str) -> str:
        self.mentioned |= mrkdwn.mentioned(text)
        return mrkdwn.read(text, self._bot)

    def read(self, value: Any) -> str:
        if isinstance(value, list):
            return lines(map(self.read, value))
        if not isinstance(value, dict):
            return "" if value is None else str(value)
        try:
            return self._node(value, value.get("type") or "")
        except SHAPE_ERRORS:
            return marked(value.get("type"), value)

    def _node(self, node: Node, kind: str) -> str:
        if special := getattr(self, f"_read_{kind}", None):
            return str(special(node))
        if kind in _REFERENCES:
            return _REFERENCES[kind].format_map(node)
        if kind in _LINKS:
            return mrkdwn.link(node.get("text") or node.get("label") or "", node.get("url") or "") or f"[{kind}]"
        if kind in _LAYOUTS:
            return lines(self._fields(node, _LAYOUTS[kind]))
        if kind in _MARKED:
            return self._marked(node)
        return ("" if kind else ", ".join(self._fields(node, _UNTYPED))) or marked(kind or "content", node)

    def _fields(self, node: Node, names: str) -> list[str]:
        return [text for name in names.split() if (text := self.read(node.get(name)))]

    def _marked(self, node: Node) -> str:
        return f"[{node['type']}] {'; '.join(self._fields(node, _MARKED[node['type']]))}".rstrip()

    # Blocks and their texts. `_node` finds each method by the type in its name.

    def _read_mrkdwn(self, node: Node) -> str:
        return self.mrkdwn(node["text"])

    def _read_plain_text(self, node: Node) -> str:
        return mrkdwn.unescaped(node["text"])

    def _read_markdown(self, node: Node) -> str:
        self.mentioned |= mrkdwn.mentioned(node["text"])
        return re.sub(r"<@\w+>", lambda found: mrkdwn.decoded(found[0], self._bot), node["text"])

    def _read_divider(self, node: Node) -> str:
        return "---"

    def _read_context(self, node: Node) -> str:
        return " ".join(map(self.read, node["elements"]))

    def _read_image(self, node: Node) -> str:
        if isinstance(file := node.get("slack_file"), dict):
            self.pictures.append(file)
        return self._marked(node)

    def _read_layout(self, node: Node) -> str:
        rows = [self._row(item.get("block") for item in row["items"]) for row in node["rows"]]
        return lines([self.read(node.get("label")), *rows])

    def _read_table(self, node: Node) -> str:
        return lines([self.read(node.get("caption")), *map(self._row, node["rows"])])

    _read_data_table = _read_table

    def _row(self, cells: Iterable[Any]) -> str:
        """An empty cell keeps its place, and no cell's text can start a column or a row."""
        texts = ("<br>".join(self.read(cell).strip().replace("|", r"\|").splitlines()) for cell in cells)
        return f"| {' | '.join(texts)} |"

    def _read_raw_number(self, node: Node) -> str:
        return str(node.get("text") or node["value"])

    def _read_data_visualization(self, node: Node) -> str:
        chart = node["chart"]
        rows = [self._row((part["label"], part["value"])) for part in chart.get("segments") or ()]
        for series in chart.get("series") or ():
            rows += [self._row((series["name"], point["label"], point["value"])) for point in series["data"]]
        axes = self._fields(chart.get("axis_config") or {}, "x_label y_label")
        return lines([f"[chart] {self.read(node.get('title'))}", *axes, *rows])

    # Rich text

    def _read_rich_text_section(self, node: Node) -> str:
        runs = groupby(node["elements"], _marks)
        return run_together(_styled(run_together(map(self.read, parts)), marks) for marks, parts in runs)

    def _read_rich_text_quote(self, node: Node) -> str:
        return quote(self._read_rich_text_section(node))

    def _read_rich_text_preformatted(self, node: Node) -> str:
        return f"```{node.get('language') or ''}\n{''.join(map(self.read, node['elements']))}\n```"

    def _read_rich_text_list(self, node: Node) -> str:
        """A nested list is a sibling with a larger indent, after which `offset` continues the numbering."""
        indent, items = "    " * min(node.get("indent") or 0, MAX_INDENT), []
        for number, item in enumerate(node["elements"], (node.get("offset") or 0) + 1):
            bullet = f"{number}." if node.get("style") == "ordered" else "-"
            items.append(f"{indent}{bullet} " + self.read(item).replace("\n", f"\n{indent}  "))
        return quote(lines(items)) if node.get("border") else lines(items)

    def _read_user(self, node: Node) -> str:
        self.mentioned.add(user := node["user_id"])
        return "" if user == self._bot else f"@{user}"

    _read_canvas_user_mention = _read_user

    def _read_emoji(self, node: Node) -> str:
        """As its character, so that a 👍 is a yes. A workspace's own emoji has only a name."""
        if not node.get("unicode"):
            return f":{node['name']}:"
        return "".join(chr(int(point, 16)) for point in node["unicode"].split("-"))

    def _read_date(self, node: Node) -> str:
        return mrkdwn.link(node.get("fallback") or f"[date] Unix time {node['timestamp']}", node.get("url") or "")


def _marks(part: Node) -> list[str]:
    style = part.get("style") or {}
    return [mark for name, mark in _MARKS.items() if style.get(name)]


def _styled(text: str, marks: list[str]) -> str:
    """Markdown's marks hold only within a line, and only if they touch the words."""
    if not marks:
        return text
    before, after = "".join(reversed(marks)), "".join(marks)
    return re.sub(r"\S(?:[^\n]*\S)?", lambda found: f"{before}{found[0]}{after}", text)
