// The search, and the messages that it finds.
import { bulk } from "./bulk.js";
import { el, emptyState, fill, heading, set, showError, status } from "./dom.js";
import { capital, count, exactly, number } from "./format.js";
import { Listing } from "./list.js";
import { effectLook, messageLook, strangerRow } from "./looks.js";
import { bounds, periodFields } from "./period.js";
import { remember, searchUrl } from "./route.js";

const STATES = "queued running waiting done failed interrupted stale ignored cancelled dismissed".split(" ");
const HINT = "Words, a name, a number or any id";

export const acceptedToday = ({ tallies }) => tallies.reduce((sum, { what, count }) => sum + (what === "accepted" ? count : 0), 0);

export function select(name, label, options, value = "") {
  return set(el("select", new Option(`Any ${label.toLowerCase()}`, ""), options), { name, ariaLabel: label, value });
}

function queryOf({ q = "", state, channel, ...period }) {
  return { q, channel, ...bounds(period), ...(state === "dismissed" ? { dismissed: true } : { state }) };
}

export function messagesView({ params }) {
  const words = set(el("input"), { type: "search", name: "q", value: params.q ?? "", placeholder: HINT, ariaLabel: HINT });
  const state = select("state", "State", STATES.map((name) => new Option(capital(name), name)), params.state);
  const channel = select("channel", "Account", params.channel && new Option(params.channel), params.channel);
  const period = periodFields(params), summary = el("span", "\u00a0");
  const form = set(el("form.search", words, state, channel, el("button.primary", "Search"), period.node), { role: "search" });

  const results = new Listing("messages", messageLook), dismissed = new Listing("actions", effectLook);
  const progress = status("p.muted"), strangers = set(el("ul.rows.card"), { id: "turned-away" }), none = el("div");
  const dismissedSection = set(el("section", el("h2", "Dismissed replies and actions, whatever their words"), dismissed.nodes), { id: "dismissed" });
  results.list.id = "results";

  results.onchange = () => {
    const { last, ids, query } = results;
    const scanned = last?.before && query.q && `Searched back to ${exactly(last.reached)}.`;
    const age = last && results.isSettled && `As of ${exactly(results.readAt)}; Search finds newer ones.`;
    const found = ids.size > 0 && `${count(ids.size, "message")}${last?.before ? " so far" : ""}.`;
    fill(progress, last ? [found, scanned, age].filter(Boolean).join(" ") : "Searching…");
    if (last) all.buttons.hidden = !results.rows.size && !last.before;
    if (results.depth === 1) fill(strangers, last?.turned_away?.map(strangerRow));
    fill(none, last && !results.rows.size && !strangers.firstChild && (scanned
      ? emptyState("No match so far", "Show more searches further back.")
      : emptyState("No message matches", "A search needs every word. Try fewer words, or fewer filters.")));
  };

  function sayFailed(error) {
    fill(progress, `The search failed. ${capital(error.message)}`);
    all.buttons.hidden = true;
  }

  async function run(filters) {
    const query = queryOf(filters);
    hasSearched = true;
    dismissedSection.hidden = !query.dismissed;
    const searches = Promise.all([results.search(query), query.dismissed && dismissed.search({ ...query, q: "" })]);
    await searches.catch((error) => {
      if (results.query === query && !results.last) sayFailed(error);
      throw error;
    });
    return query;
  }

  function submit() {
    const filters = { q: words.value.trim(), state: state.value, channel: channel.value, ...period.read() };
    remember(searchUrl(filters));
    return run(filters);
  }

  form.onsubmit = (event) => (event.preventDefault(), submit().catch((error) => showError(error.message)));
  state.onchange = channel.onchange = () => form.requestSubmit();
  const all = bulk(async () => {  // by the filters as they stand
    if (!form.reportValidity()) throw new Error("A date in the search is not complete, so nothing was done.");
    return submit();
  });
  let hasSearched = false;

  return {
    title: params.q ? `${params.q} · Messages` : "Messages",
    nodes: [heading("Messages", summary), form, el("div.section-head", progress, all.buttons), all.outcome, strangers,
      none, results.nodes, dismissedSection],
    async refresh(reading) {
      const lists = hasSearched ? [results.refresh(), dismissedSection.hidden || dismissed.refresh()] : [run(params).catch(sayFailed)];
      const [overview] = await Promise.all([reading, ...lists]), { backlog, oldest_age } = overview.summary;
      const oldest = oldest_age >= 1 ? ` · oldest queued ${number(Math.round(oldest_age))} s` : "";
      fill(summary, `${number(acceptedToday(overview))} in the last 24 hours · ${number(backlog)} unfinished${oldest}`);
      const known = [...channel.options].map((option) => option.value);
      channel.append(...overview.channels.filter(({ id }) => !known.includes(id)).map(({ id }) => new Option(id)));
    },
  };
}
