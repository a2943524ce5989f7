"""The statements of a generated handler, and how they read as Python.

A handler keeps each outcome in a list, `seen`. Its branches depend on that list, and its effects, replies and questions
quote it, so a wrong outcome shows outside. `site` numbers a statement, and tells its calls from all others.
"""

from dataclasses import dataclass
from textwrap import indent

from gateway import NotDone

MAIN = "main"  # the handler's own task. A task under `gather` is named after its parent, as in `main.4a`.


class OutOfStock(NotDone):
    """A user's own kind of `NotDone`."""


class Declined(Exception):
    """A user's own error."""


ERRORS = (NotDone, OutOfStock, ConnectionError, Declined, ValueError)


def source(block):
    return "\n".join(map(str, block)) or "pass"


def _suite(head, block):
    return f"{head}:\n{indent(source(block), '    ')}"


def _options(**options):
    return "".join(f", {name}={value}" for name, value in options.items() if value)


@dataclass(frozen=True)
class Once:
    """An action. It has its own effect first, and then runs `body`. With a `scope`, each turn of a loop has a key."""

    site: int
    name: str
    scope: str | None = None
    idempotent: bool = False
    retries: int = 0
    body: tuple = ()
    is_flaky: bool = False  # it fails more often than not

    def __str__(self):
        scope = self.scope and repr(self.scope)
        options = _options(key=scope and "turn", scope=scope, idempotent=self.idempotent, retries=self.retries)
        call = f"seen += await run.once({self.name!r}, {self.name}{options})  # {self.site}"
        return f"{_suite(f'async def {self.name}()', ('effect()', *self.body))}\n{call}" if self.body else call


@dataclass(frozen=True)
class Read:
    site: int
    may_fail: bool

    def __str__(self):
        return f"seen += await run.read(fact)  # {self.site}"


@dataclass(frozen=True)
class LookUp:
    """Asks whether one of the handler's own actions is done, or with no `action`, one that another message does."""

    action: Once | None

    def __str__(self):
        return f"seen += (await run.look_up({self.action.name if self.action else 'ship'!r}, ...)).state == 'done'"


@dataclass(frozen=True)
class GetState:
    name: str

    def __str__(self):
        return f"seen += await run.state.get(f'{{task}} {self.name}')"


@dataclass(frozen=True)
class SetState:
    site: int
    name: str

    def __str__(self):
        return f"await run.state.set(f'{{task}} {self.name}', f'set{self.site}{{turn}}')"


@dataclass(frozen=True)
class History:
    site: int

    def __str__(self):
        return f"seen += count_others(await run.history())  # {self.site}"


@dataclass(frozen=True)
class Say:
    site: int
    method: str  # reply or send
    is_keyed: bool

    def __str__(self):
        return f"await run.{self.method}(seen[-3:]{_options(key=self.is_keyed and 'call')})  # {self.site}"


@dataclass(frozen=True)
class Question:
    site: int
    method: str  # approve, decide or ask
    is_keyed: bool

    def __str__(self):
        return f"seen += await run.{self.method}(seen[-3:]{_options(key=self.is_keyed and 'call')})  # {self.site}"


@dataclass(frozen=True)
class Sleep:
    site: int
    seconds: int
    is_until: bool
    is_keyed: bool

    def __str__(self):
        length = f"until=now() + {self.seconds}" if self.is_until else self.seconds
        return f"await run.sleep({length}{_options(key=self.is_keyed and 'call')})  # {self.site}"


@dataclass(frozen=True)
class If:
    then: tuple
    otherwise: tuple = ()

    def __str__(self):
        return _suite("if seen[-1]", self.then) + (f"\n{_suite('else', self.otherwise)}" if self.otherwise else "")


@dataclass(frozen=True)
class Loop:
    turns: int
    body: tuple
    ends_early: bool

    def __str__(self):
        return _suite(f"for turn in range({self.turns})", self.body + ("if seen[-1]: break",) * self.ends_early)


@dataclass(frozen=True)
class Try:
    body: tuple
    catches: tuple
    handler: tuple = ()

    def __str__(self):
        names = ", ".join(error.__name__ for error in self.catches)
        return f"{_suite('try', self.body)}\n{_suite(f'except ({names})', ('seen += CAUGHT', *self.handler))}"


@dataclass(frozen=True)
class Gather:
    tasks: dict  # each task's block, by the task's name

    def __str__(self):
        names = {task: task.replace(".", "_") for task in self.tasks}
        functions = [_suite(f"async def {names[task]}()", block) for task, block in self.tasks.items()]
        return "\n".join([*functions, f"seen += await gather({', '.join(f'{name}()' for name in names.values())})"])


@dataclass(frozen=True)
class Peek:
    """The mistake of looking at the world without `run`: runs `body` while a fact holds, at most `turns` times."""

    site: int
    turns: int
    body: tuple

    def __str__(self):
        return _suite(f"for turn in range({self.turns})", (f"if not fact(): break  # {self.site}", *self.body))


@dataclass(frozen=True)
class Edit:
    """Code that a deploy changes from `old` to `new`."""

    site: int
    old: tuple
    new: tuple

    def __str__(self):
        return f"{_suite('if BEFORE_THE_DEPLOY', self.old)}\n{_suite('else', self.new)}"


@dataclass(frozen=True)
class Program:
    parts: tuple  # blocks that run one after another. In a graph, each is a node.
    tasks: tuple  # the names of all its tasks

    def __str__(self):
        lines = [line for number, part in enumerate(self.parts) for line in (f"# part {number}", *part)]
        return _suite("async def handle(message, run)", (*lines, "return seen"))
