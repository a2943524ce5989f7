"""The admin listener: the console, its API, and /metrics.

The token travels in the Authorization header, never in a cookie. But a sign-on proxy adds that header to every request
from a browser, so a browser's change must also prove that it came from the console's own page.
"""

import asyncio
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from datetime import tzinfo
from importlib.resources import files
from typing import Any, Protocol

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec.structs import replace
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ..channel.channel import Channel
from ..channel.http import PAGE_HEADERS, problem
from ..config.fields import format_duration
from ..config.load import Config
from ..config.schema import AdminSettings
from ..intake.intake import Intake
from ..intake.schedule import Ticker
from ..ledger.tx import Tx
from ..model.documents import Action, StoredReply
from ..model.queries import Filter
from ..runtime.once import encode_result
from ..store.base import START, Store
from ..support.background import in_background
from ..support.errors import Refused, ResultError, StoreUnavailable
from ..support.jsonio import encode, read_json
from ..support.metrics import Metrics
from . import audit, conversation, desk, health, markup, needs, schedules, spreadsheet, strangers, times, usage
from .operations import MESSAGE_COMMANDS, NotFound, Operations
from .operators import Caller, Operators
from .search import Query, is_record_id, search
from .try_now import try_now
from .views import View, iso

PAGE = 50
MAX_ROWS = 200  # that one request reads again; list.js has the same number
MAX_CHANGES = 1_000_000  # of one bulk command
_TYPES = {"js": "text/javascript", "css": "text/css", "html": "text/html"}
_READS_BY_POST = ("rows",)  # names of routes; any other request but a GET counts as a change
_caller: ContextVar[Caller] = ContextVar("caller")


class Observed(Protocol):
    """The parts of the gateway that the console reads."""

    config: Config
    store: Store
    metrics: Metrics
    intakes: dict[str, Intake]
    served: dict[str, Channel]
    tickers: dict[str, Ticker]


def admin_app(
    gateway: Observed,
    token: str | Sequence[str] = (),
    *,
    operators: Mapping[str, Any] = {},
    user_header: str | None = None,
) -> web.Application:
    """The console and /metrics of a running gateway. The other arguments are as under `admin` in the configuration."""
    tokens = [one for one in ([token] if isinstance(token, str) else token or ()) if one]
    settings = {"token": tokens or None, "operators": operators, "user_header": user_header}
    known = Operators(AdminSettings.model_validate(settings))
    console = _Console(gateway)

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        route = request.match_info.route.name
        try:
            if caller := known.identify(request):
                _caller.set(caller)
            is_allowed = route == "asset" or caller is not None
            is_change = request.method not in ("GET", "HEAD") and route not in _READS_BY_POST
            if caller and is_change and caller.read_only:
                response: web.StreamResponse = problem(403, "this token is read-only, so nothing was changed")
            elif caller and is_change and _may_be_another_site(request):
                response = problem(403, "a change from a browser needs the header X-Requested-With")
            elif is_allowed and "%00" in request.raw_path:  # PostgreSQL cannot look it up
                response = problem(400, "the URL holds a NUL character")
            elif is_allowed or route == "page":  # the page holds no data; it asks for the token and then calls the API
                response = await handler(request)
            else:
                response = problem(401, "send the admin token as a bearer token")
            if not is_allowed:
                response.set_status(401)
                response.headers["WWW-Authenticate"] = "Bearer"
        except Refused as refusal:
            response = problem(404 if isinstance(refusal, NotFound) else 409, str(refusal))
        except (ValueError, ResultError) as error:
            response = problem(400, str(error))
        except StoreUnavailable as error:
            response = problem(503, str(error))
        response.headers.update(PAGE_HEADERS)
        return response

    app = web.Application(middlewares=[guard], client_max_size=2**25)
    app.add_routes(
        [
            web.get("/", _static, name="page"),
            web.get(r"/{file:[a-z]+\.(?:js|css)}", _static, name="asset"),
            web.get("/metrics", console.metrics),
            web.get("/api/overview", console.overview),
            web.get("/api/messages", console.search),
            web.get("/api/actions", console.actions),
            web.post("/api/accounts/{provider}/{name}/try-now", console.try_now),
            web.post("/api/accounts/{provider}/{name}/run-now", console.run_now),
            web.post("/api/rows", console.rows, name="rows"),
            web.get("/api/me", console.me),
            web.get("/api/conversations", console.conversations),
            web.get(r"/api/conversations/{id:\d{1,18}}", console.conversation),
            web.post(r"/api/conversations/{id:\d{1,18}}/{command:take|give-back|answer}", console.change_conversation),
            web.get(r"/api/messages/{id:\d{1,18}}/files/{number:\d{1,6}}", console.file),
            web.get("/api/usage", console.usage),
            web.get("/api/audit", console.audit),
            web.get("/api/audit.csv", console.audit_csv),
            web.get("/api/needs/{kind:actions|replies|messages}", console.needs),
            web.get("/api/questions", console.questions),
            web.get("/api/all/{command:retry|resend|dismiss}", console.eligible),
            web.post("/api/all/{command:retry|resend|dismiss|undismiss}", console.change_all),
            web.get(r"/api/messages/{id:\d{1,18}}", console.show),
            web.post(
                rf"/api/messages/{{id:\d{{1,18}}}}/{{command:{'|'.join(MESSAGE_COMMANDS)}}}", console.change_message
            ),
            web.post(
                "/api/actions/{id:[0-9a-f]{32}}/{command:done|not-done|(un)?dismiss|remove}", console.change_action
            ),
        ]
    )
    return app


def _may_be_another_site(request: web.Request) -> bool:
    """Whether a request may be forged. Browsers send `Origin` with a POST, and other sites cannot add a header."""
    return "Origin" in request.headers and "X-Requested-With" not in request.headers


async def _static(request: web.Request) -> web.Response:
    name = request.match_info.get("file", "index.html")
    if not (file := files(__package__).joinpath("static", name)).is_file():
        raise web.HTTPNotFound
    return web.Response(text=file.read_text("utf-8"), content_type=_TYPES[name.rpartition(".")[2]])


def _json(value: Any) -> web.Response:
    return web.Response(body=encode(value), content_type="application/json")


def _number(text: str, name: str) -> int:
    if not is_record_id(text):
        raise ValueError(f"{name} must be a whole number of at most 18 digits, with no sign")
    return int(text)


def _query(request: web.Request, zone: tzinfo | None) -> Query:
    """Read a search from the URL. `since` and `until` are times, as on the command line, or record ids."""
    given: dict[str, Any] = {name: value for name, value in request.query.items() if value}
    before = _number(given.pop("before", str(START)), "before")
    for name, field, parse in (("since", "since", times.since), ("until", "before", times.until)):
        if text := given.pop(name, ""):
            is_id = text.isdecimal() and len(text) != len("20261231")
            given[field] = min(_number(text, name), START) if is_id else parse(text, zone)
    return Query(msgspec.convert(given, Filter, strict=False), given.get("q", ""), before=min(before, START))


def _wanted(request: web.Request) -> audit.Wanted:
    return audit.Wanted(*(request.query.get(name, "").strip() for name in ("q", "person", "kind", "key")))


def _entry_view(row: View) -> View:
    return row | {"markup": markup.tree(row["shown"]), "values": audit.changed_values(row)}


def _page(views: list[View], place: str = "id") -> web.Response:
    """Answer with one page. An extra item in `views` means that more follow. `place` is the field they sort by."""
    return _json({"rows": views[:PAGE], "before": views[PAGE - 1][place] if len(views) > PAGE else ""})


async def _ids(request: web.Request, most: int) -> list[str]:
    body = await request.read()
    if body.count(b",") >= most:  # counted before they are parsed
        raise ValueError(f"send at most {most:,} ids at once")
    if rb"\u0000" in body:
        raise ValueError("an id holds a NUL character")
    return msgspec.json.decode(body, type=list[str])


class _Console:
    def __init__(self, gateway: Observed) -> None:
        self._gateway = gateway
        self._store = gateway.store
        self._zone = gateway.config.settings.zone
        self._replies = desk.ConsoleReplies(gateway.store, gateway.served)
        self._strangers = strangers.Latest(gateway.store)

    @property
    def _operations(self) -> Operations:
        """The operations, recorded under the name of the operator who made this request."""
        return Operations(self._store, _caller.get().operator)

    async def me(self, request: web.Request) -> web.Response:
        operator, read_only = _caller.get()
        return _json({"name": str(operator), "read_only": read_only})

    async def audit(self, request: web.Request) -> web.Response:
        page = await audit.page(self._store, _query(request, self._zone).where, PAGE, _wanted(request))
        rows = await in_background(None, lambda: [*map(_entry_view, page["rows"])])
        return _json(page | {"rows": rows})

    async def audit_csv(self, request: web.Request) -> web.Response:
        rows = audit.rows(self._store, _query(request, self._zone).where, _wanted(request))
        await self._store.stored_format()  # find an outage now, while we can still answer 503
        return web.Response(
            body=spreadsheet.lines(audit.COLUMNS, rows, self._zone),
            content_type="text/csv",
            charset="utf-8",
            headers={"Content-Disposition": 'attachment; filename="audit.csv"'},
        )

    async def conversations(self, request: web.Request) -> web.Response:
        return _json({"rows": await desk.listed(self._store)})

    async def conversation(self, request: web.Request) -> web.Response:
        return _json(await desk.show(self._store, int(request.match_info["id"])))

    async def change_conversation(self, request: web.Request) -> web.Response:
        id, command, who = int(request.match_info["id"]), request.match_info["command"], _caller.get().operator
        if command == "take":
            await self._store.write(desk.take, id, who)
        elif command == "give-back":
            await self._store.write(desk.give_back, id, who, _number(request.query.get("seen", ""), "seen"))
        else:
            await self._replies.send(id, who, *await in_background(None, desk.read_answer, await request.read()))
        return await self.conversation(request)

    async def file(self, request: web.Request) -> web.Response:
        content = await self._replies.file(int(request.match_info["id"]), int(request.match_info["number"]))
        return web.Response(body=content, headers={"Content-Disposition": "attachment"})

    async def usage(self, request: web.Request) -> web.Response:
        days = usage.rows(counts := await usage.read(self._store), "day")
        day = request.query.get("day") or (days[0]["day"] if days else "")
        of_day = [one for one in counts if one.day == day]
        accounts, people = usage.rows(of_day, "account"), usage.rows(of_day, "person")
        top = {"people": people[:PAGE], "more_people": len(people[PAGE:])}
        return _json({"days": days, "day": day, "accounts": accounts, **top})

    async def metrics(self, request: web.Request) -> web.Response:
        metrics = self._gateway.metrics
        metrics.store_counts = self._store.counts
        try:
            metrics.summary, _ = await asyncio.gather(self._store.summary(), self._store.ping())
        except StoreUnavailable:
            metrics.summary = None
        return web.Response(body=generate_latest(metrics.registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def overview(self, request: web.Request) -> web.Response:
        summary, tallies = await asyncio.gather(self._store.summary(), self._store.tallies(24))
        own: dict[str, View] = {
            id: {"ttl": format_duration(intake.channel.account.ttl), "connection": intake.connection}
            for id, intake in self._gateway.intakes.items()
        }
        for id, ticker in self._gateway.tickers.items():
            own[id] = {"schedule": await schedules.view(self._store, ticker)}
        accounts = await health.accounts(self._store)
        channels = [
            account | own.get(account["id"], {})
            for account in accounts
            if account["id"] in own or account["waiting_replies"]
        ]
        denied = await self._strangers.read()
        found = {"summary": summary, "channels": channels, "tallies": tallies, "denied": denied}
        found["behind_actions"] = len(await needs.behind_actions(self._store))
        found["open_questions"] = await conversation.count_open_questions(self._store)
        found["conversations"] = await desk.count(self._store)
        return _json(found | {"rewound": await health.rewound(self._store)})

    async def search(self, request: web.Request) -> web.Response:
        page = await search(self._store, query := _query(request, self._zone), PAGE)
        views = await self._operations.views([record.id for record in page.records])
        reached = iso(page.before / 1e6) if page.before else None
        denied = await strangers.turned_away(self._store, query) if query.text and query.before == START else []
        return _json({"rows": views, "before": str(page.before or ""), "reached": reached, "turned_away": denied})

    async def try_now(self, request: web.Request) -> web.Response:
        return _json(
            await try_now(self._store, "{provider}/{name}".format_map(request.match_info), _caller.get().operator)
        )

    async def run_now(self, request: web.Request) -> web.Response:
        account, seen = "{provider}/{name}".format_map(request.match_info), request.query.get("seen", "0")
        tickers, who = self._gateway.tickers, _caller.get().operator
        return _json(await schedules.run_now(self._store, tickers, account, _number(seen, "seen"), who))

    async def actions(self, request: web.Request) -> web.Response:
        return _page(
            [view async for view in self._operations.actions(_query(request, self._zone).where, PAGE + 1)], "seq"
        )

    async def needs(self, request: web.Request) -> web.Response:
        kind, where = request.match_info["kind"], replace(_query(request, self._zone).where, needs_person=True)
        if kind == "messages":
            records = await needs.messages(self._store, where, PAGE + 1)
            return _page(await self._operations.views([record.id for record in records]))
        read = self._store.page
        effects = await read(Action, where, PAGE + 1) if kind == "actions" else await read(StoredReply, where, PAGE + 1)
        return _page(await self._operations.effect_views(effects), "seq")

    async def questions(self, request: web.Request) -> web.Response:
        where = replace(_query(request, self._zone).where, state="waiting")
        return _page(await conversation.open_questions(self._store, where, PAGE + 1))

    async def rows(self, request: web.Request) -> web.Response:
        """Return the current state of the rows that the console is showing."""
        ids = await _ids(request, MAX_ROWS)
        effects = [id for id in ids if len(id) == 32]

        async def read(tx: Tx) -> list[Action | StoredReply]:
            return [*await tx.get_many(Action, effects), *await tx.get_many(StoredReply, effects)]

        views = await self._operations.views([_number(id, "an id") for id in ids if len(id) != 32])
        return _json(views + await self._operations.effect_views(await self._store.view(read)))

    async def eligible(self, request: web.Request) -> web.Response:
        command, query = request.match_info["command"], _query(request, self._zone)
        if "replies" in request.query:
            return _json(await self._operations.eligible_replies(command, query.where))
        return _json(await self._operations.eligible(command, query))

    async def change_all(self, request: web.Request) -> web.Response:
        """Apply a command to exactly the ids that the operator confirmed."""
        command, replies = request.match_info["command"], "replies" in request.query
        if command == ("retry" if replies else "resend"):
            raise ValueError("a message is retried, and a reply is resent")
        ids = await _ids(request, MAX_CHANGES)
        return _json(await self._operations.change_all(command, ids, replies=replies))

    async def show(self, request: web.Request) -> web.Response:
        view = await self._operations.show(request.match_info["id"])
        return _json(view | await conversation.conversation(self._store, int(view["id"])))

    async def change_message(self, request: web.Request) -> web.Response:
        command, id = request.match_info["command"], request.match_info["id"]
        seen = _number(request.query.get("seen", "0"), "seen")
        return _json(await self._operations.change_message(command, id, seen))

    async def change_action(self, request: web.Request) -> web.Response:
        body = await request.read()
        result = encode_result(read_json(body)) if body else None
        command, id = request.match_info["command"], request.match_info["id"]
        seen = _number(request.query.get("seen", "0"), "seen")
        return _json(await self._operations.change_action(command, id, result, seen))
