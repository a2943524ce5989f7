"""Compares the tools' settings with the business keys that they have used, so that no key is freed in silence."""

from collections.abc import Collection, Iterator

from ....model.documents import ToolKeys
from .toolbox import Tool


class KeysFreed(ValueError):
    def __init__(self, tool: Tool, left: list[str]) -> None:
        super().__init__(
            f"has a key, and no tool has the used keys of {' and '.join(map(repr, left))} any more. If this is such a "
            f'tool under a new name, keep its keys with `action: "{left[0]}"`. If it is a new tool, say '
            f'`action: "{tool.title}"`'
        )
        self.tool = tool


def warnings(used: list[ToolKeys], tools: Collection[Tool]) -> Iterator[str]:
    """Warn of each tool that may act again for keys that are used. Raises `KeysFreed` if it may only be renamed."""
    by_action = {keys.id: keys.recipes for keys in used}
    left = sorted(by_action.keys() - {tool.action for tool in tools})
    for tool in tools:
        recipes = by_action.get(tool.action)
        if recipes is None and left and tool.settings.key:
            if not tool.settings.action:
                raise KeysFreed(tool, left)
            yield f"{tool.title}: the used keys of {' and '.join(map(repr, left))} do not count for {tool.action!r}"
        known = [recipes[tool.title]] if recipes and tool.title in recipes else [*(recipes or {}).values()]
        if known and tool.key_recipe not in known:
            yield (
                f"{tool.title}: its keys were made from {known[0]}, and are now made from "
                f"{tool.key_recipe or 'nothing'}. Unless the values are the same, every used key is free again"
            )
