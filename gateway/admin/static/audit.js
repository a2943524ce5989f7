// The audit trail: who decided, did or changed what.
import { api, download, withQuery } from "./api.js";
import { badge } from "./badge.js";
import { el, emptyState, fill, heading, link, onClick, set, status } from "./dom.js";
import { capital, exactly, facts, localised, person, timeOf } from "./format.js";
import { columns, reason } from "./looks.js";
import { markup } from "./markup.js";
import { select } from "./messages.js";
import { bounds, periodFields } from "./period.js";
import { messageUrl, remember } from "./route.js";
import { conversationLink, handoverHead } from "./handovers.js";

const value = (label, json) => json && json !== "null" && el("div.value", el("span.muted", label), el("code", json));

const HINT = "A person, a key or any words";
const KINDS = ["decision", "action", "change", "handover"];

function changedValue({ name, old, new: now }) {
  const side = (text) => (name === "result" ? el("code", text) : el("bdi", localised(text)));
  return el("div.change", el("span.muted", `${capital(name)}: `), old && old !== now && [side(old), now && " → "], now && side(now));
}

const entryRow = (entry) => el("li.row", el("div.content", columns(
  badge(entry.outcome || entry.kind),
  [entry.kind === "action" && el("span.id", "for "), person(entry.by_name, entry.by || (entry.erased ? "(erased)" : entry.kind === "handover" ? "the gateway" : "nobody"))],
  [timeOf(entry.time, exactly)],
  entry.kind === "handover" ? handoverHead(entry) : el("div.event-head", el("span.label", capital(entry.kind)), el("code", entry.name), entry.key && el("bdi", entry.key),
    entry.subject && el("bdi.id", entry.subject)),
  markup(entry.markup),
  reason(entry.reason),
  value("Result", entry.result),
  entry.values.map(changedValue),
  facts(
    entry.requester && entry.requester !== entry.by && ["For ", person(entry.requester_name, entry.requester)],
    entry.answer && ["The answer was “", el("bdi", entry.answer), "”"],
    entry.rule && `It needed no approval, since ${entry.rule}`,
    entry.kind === "action" && entry.decided_by && ["Decided before it: ", el("strong", entry.decided), " by ", person(entry.decided_by_name, entry.decided_by)],
    entry.record && (entry.kind === "handover" ? conversationLink(entry.record) : link(messageUrl(entry.record), "Open the message"))))));

export function auditView({ params }) {
  const words = set(el("input"), { type: "search", name: "q", value: params.q ?? "", placeholder: HINT, ariaLabel: HINT });
  const kind = select("kind", "Kind", KINDS.map((name) => new Option(capital(name), name)), params.kind);
  const period = periodFields(params), list = set(el("ul.rows.card"), { id: "audit" }), none = el("div"), progress = status("p.note");
  const form = set(el("form.search", words, kind, el("button.primary", "Search"), period.node), { role: "search" });
  const more = set(onClick(el("button.more", "Show more"), () => load(before)), { hidden: true });
  let filters = params, before = "", isSettled = false, turn = 0;
  const query = () => ({ q: filters.q, kind: filters.kind, ...bounds(filters) });

  async function load(from = "") {
    const ownTurn = ++turn;
    const isSearch = Boolean(filters.q || filters.kind);
    isSettled = Boolean(from) || isSearch;  // a scan is not repeated
    let page;
    try {
      const path = withQuery("audit", { ...query(), before: from });
      if (isSearch) fill(progress, "Searching…");
      page = await api(path);
    } catch (error) {
      if (ownTurn === turn) fill(progress, `The search failed. ${capital(error.message)}`);
      return;
    }
    if (ownTurn !== turn) return;
    fill(progress, page.reached && `Searched back to ${exactly(page.reached)}. Show more searches further back.`);
    if (from) list.append(...page.rows.map(entryRow));
    else fill(list, page.rows.map(entryRow));
    before = page.before;
    more.hidden = !before;
    fill(none, !list.firstChild && !before && (isSearch
      ? emptyState("No entry matches", "A search needs every word. Try fewer words, or fewer filters.")
      : emptyState("Nothing in this period", "Decisions, actions and operators' changes are listed here.")));
  }

  function submit() {
    filters = { q: words.value.trim(), kind: kind.value, ...period.read() };
    remember(withQuery("#/audit", filters));
    return load();
  }

  form.onsubmit = (event) => (event.preventDefault(), submit());
  kind.onchange = () => form.requestSubmit();
  const csv = onClick(el("button.primary", "Download CSV"), async () => {  // of the search as it stands
    if (form.reportValidity()) await submit().then(() => download(withQuery("audit.csv", query()), "audit.csv"));
  });
  return {
    title: "Audit",
    nodes: [heading("Audit", "Every decision, every action that is not idempotent, and every operator's change.", csv), form, list, none, progress, more],
    refresh: () => isSettled || load(),
  };
}
