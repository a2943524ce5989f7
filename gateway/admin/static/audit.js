// The audit trail: who decided, did or changed what.
import { api, download, withQuery } from "./api.js";
import { badge } from "./badge.js";
import { el, emptyState, fill, heading, link, onClick, set, showError } from "./dom.js";
import { capital, exactly, facts, person, timeOf } from "./format.js";
import { columns, reason } from "./looks.js";
import { markup } from "./markup.js";
import { bounds, periodFields } from "./period.js";
import { messageUrl, remember } from "./route.js";

const value = (label, json) => json && json !== "null" && el("div.value", el("span.muted", label), el("code", json));

const entryRow = (entry) => el("li.row", el("div.content", columns(
  badge(entry.outcome || entry.kind),
  [entry.kind === "action" && el("span.id", "for "), person(entry.by_name, entry.by || (entry.erased ? "(erased)" : "nobody"))],
  [timeOf(entry.time, exactly)],
  el("div.event-head", el("span.label", capital(entry.kind)), el("code", entry.name), entry.key && el("bdi", entry.key),
    entry.subject && el("bdi.id", entry.subject)),
  markup(entry.markup),
  reason(entry.reason),
  value("Result", entry.result), value(entry.name === "erase" ? "Erased" : "Was", entry.old), value("Became", entry.new),
  facts(
    entry.requester && entry.requester !== entry.by && ["For ", person(entry.requester_name, entry.requester)],
    entry.answer && ["The answer was “", el("bdi", entry.answer), "”"],
    entry.rule && `It needed no approval, since ${entry.rule}`,
    entry.kind === "action" && entry.decided_by && ["Decided before it: ", el("strong", entry.decided), " by ", person(entry.decided_by_name, entry.decided_by)],
    entry.record && link(messageUrl(entry.record), "Open the message")))));

export function auditView({ params }) {
  const period = periodFields(params, el("button", "Show")), list = set(el("ul.rows.card"), { id: "audit" }), none = el("div");
  const form = el("form.search", period.node);
  const more = set(onClick(el("button.more", "Show more"), () => load(before)), { hidden: true });
  let query = bounds(params), before = "", isPaged = false, turn = 0;

  async function load(from = "") {
    const ownTurn = ++turn;
    isPaged = Boolean(from);
    const page = await api(withQuery("audit", { ...query, before: from }));
    if (ownTurn !== turn) return;
    if (from) list.append(...page.rows.map(entryRow));
    else fill(list, page.rows.map(entryRow));
    before = page.before;
    more.hidden = !before;
    fill(none, !list.firstChild && !before && emptyState("Nothing in this period", "Decisions, actions and operators' changes are listed here."));
  }

  function submit() {
    remember(withQuery("#/audit", period.read()));
    query = bounds(period.read());
    return load();
  }

  form.onsubmit = (event) => (event.preventDefault(), submit().catch((error) => showError(error.message)));
  const csv = onClick(el("button.primary", "Download CSV"), async () => {  // of the period as it stands
    if (form.reportValidity()) await submit().then(() => download(withQuery("audit.csv", query), "audit.csv"));
  });
  return {
    title: "Audit",
    nodes: [heading("Audit", "Every decision, every action that is not idempotent, and every operator's change.", csv), form, list, none, more],
    refresh: () => isPaged || load(),
  };
}
