// Everything from the API enters the page as a text node, through `el`.
const $ = (selector) => document.querySelector(selector);
const when = (iso) => new Date(iso).toLocaleString([], { dateStyle: "short", timeStyle: "medium" });
const number = (n) => n.toLocaleString("en");

function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.flat().filter(Boolean));
  return node;
}

async function api(path, method = "GET") {
  const headers = { Authorization: `Bearer ${sessionStorage.token}` };
  const response = await fetch(`api/${path}`, { method, headers });
  const body = await response.json();
  if (response.status === 401) {
    sessionStorage.removeItem("token");
    showLogin(true);
    throw new Error("That token is not the right one.");
  }
  if (!response.ok) throw new Error(body.detail);
  return body;
}

async function attempt(work) {
  try {
    await work();
    $("#error").hidden = true;
  } catch (error) {
    $("#error").textContent = error instanceof TypeError ? "The gateway does not answer." : error.message;
    $("#error").hidden = false;
  }
}

function showLogin(show) {
  $("#login").hidden = !show;
  $("main").hidden = show;
}

function button(label, work, spec = "button") {
  const node = el(spec, label);
  node.onclick = async () => {
    node.disabled = true;
    await attempt(work);
    node.disabled = false;
  };
  return node;
}

function command(label, path, warning, spec) {
  const work = async () => {
    if (warning && !confirm(warning)) return;
    $("dialog").close();
    await api(path, "POST");
    await Promise.all([refresh(), search()]);
  };
  return button(label, work, spec);
}

function messageCommands(message) {
  const path = `messages/${message.id}`;
  const warning = "Run the agent again? Whatever it did outside run.once may happen twice.";
  return [
    ["failed", "interrupted", "stale", "ignored"].includes(message.state) &&
      command("Retry", `${path}/retry`, warning, "button.primary"),
    message.needs_person && command("Dismiss", `${path}/dismiss`),
  ];
}

function actionCommands(action) {
  const path = `actions/${action.id}`;
  const reply = action.kind === "reply";
  const open = action.state === "unknown" || (reply && action.state === "failed");
  return [
    open && command(reply ? "It arrived" : "It happened", `${path}/done`, !reply && `Record ${action.name} as done? It will never be run.`),
    open && command(reply ? "Send again" : "It did not happen", `${path}/not-done`,
      action.state === "unknown" && "If it did happen after all, it will now happen twice. Go on?"),
    action.needs_person && command("Dismiss", `${path}/dismiss`),
    action.scope !== "message" && action.state === "done" &&
      command("Remove key", `${path}/remove`, `Let ${action.name} happen again for ${action.key}?`),
  ];
}

function row(item, title, meta, buttons) {
  return el("li",
    el(`span.state.${item.state}`, item.state),
    el("div.body", el("div.title", title), item.reason && el("div.reason", item.reason), el("div.muted", meta.filter(Boolean).join(" · "))),
    el("div.buttons", buttons));
}

function messageRow(message) {
  const duplicates = message.duplicates && `${message.duplicates} duplicate${message.duplicates > 1 ? "s" : ""}`;
  return row(message, message.text || "(no text)", [when(message.received), message.channel, message.sender, duplicates],
    [...messageCommands(message), button("Timeline", () => show(message.id))]);
}

function actionRow(action, linked = true) {
  const key = action.key === action.message_key ? "" : ` (${action.key})`;
  const title = action.kind === "reply" ? `${action.name}: ${action.text}` : `action: ${action.name}${key}`;
  return row(action, title, [when(action.time), action.channel],
    [...actionCommands(action), linked && button("Timeline", () => show(action.record))]);
}

function chart(channel, tallies) {
  const now = Math.max(Math.floor(Date.now() / 3.6e6), ...tallies.map((tally) => tally.hour));
  const hours = Array.from({ length: 24 }, (_, i) => ({ hour: now - 23 + i, accepted: 0, duplicate: 0 }));
  for (const tally of tallies) {
    const hour = hours[tally.hour - now + 23];
    if (hour && tally.channel === channel.id) hour[tally.what] += tally.count;
  }
  const top = Math.max(1, ...hours.map((hour) => hour.accepted + hour.duplicate));
  const total = (what) => number(hours.reduce((sum, hour) => sum + hour[what], 0));
  const bars = hours.map((hour) => {
    const bar = el("div.bar", ["duplicate", "accepted"].map((what) => {
      const part = el(`i.${what}`);
      part.style.height = `${hour[what] && Math.max(3, (100 * hour[what]) / top)}%`;
      return part;
    }));
    bar.title = `${when(hour.hour * 3.6e6)}: ${hour.accepted} accepted, ${hour.duplicate} duplicate`;
    return bar;
  });
  const connection = channel.connection && el(channel.connection === "connected" ? "div.up" : "div.reason", channel.connection);
  return el("figure",
    el("figcaption", el("strong", channel.id), el("span.muted", `TTL ${channel.ttl}`)),
    el("div.bars", bars),
    el("div.muted", `${total("accepted")} accepted · ${total("duplicate")} duplicate`), connection);
}

let shownNeeds;
async function refresh() {
  const { summary, channels, tallies, messages, actions } = await api("overview");
  showLogin(false);
  const needs = summary.messages_needing_person + summary.actions_needing_person;
  const oldest = summary.oldest_age >= 1 ? ` · oldest queued ${number(Math.round(summary.oldest_age))} s` : "";
  $("#summary").textContent = `${number(summary.backlog)} unfinished${oldest}`;
  const listed = messages.length + actions.length;
  $("#count").textContent = needs > listed ? `(newest ${listed} of ${number(needs)})` : `(${needs})`;
  if (shownNeeds !== (shownNeeds = JSON.stringify([messages, actions]))) {  // keeps focus and selection
    const rows = [...actions.map((action) => actionRow(action)), ...messages.map(messageRow)];
    $("#needs").replaceChildren(...(rows.length ? rows : [el("li.muted", "Nothing needs you.")]));
  }
  $("#chart").replaceChildren(...channels.map((channel) => chart(channel, tallies)));
  const select = $("select[name=channel]");
  if (select.length === 1) select.append(...channels.map((channel) => el("option", channel.id)));
}

async function search(before = "") {
  const query = new URLSearchParams([...new FormData($("#search")), ["before", before]]);
  const { messages, more } = await api(`messages?${query}`);
  if (!before) $("#results").replaceChildren(messages.length ? "" : el("li.muted", "No message matches."));
  $("#results").append(...messages.map(messageRow));
  $("#older").hidden = !more;
  $("#older").onclick = () => attempt(() => search(messages.at(-1).id));
}

async function show(id) {
  const message = await api(`messages/${id}`);
  const finished = !["queued", "running", "waiting"].includes(message.state);
  const forget = "Forget this key? If the platform delivers the message again, it will run again.";
  const attachments = message.attachments.map((item) => `[${[item.kind, item.name].filter(Boolean).join(": ")}]`);
  $("#detail").replaceChildren(el("div",
    el("h2", el(`span.state.${message.state}`, message.state), ` ${message.sender}`),
    el("p.muted", message.key),
    el("pre", [message.text, ...attachments].filter(Boolean).join("\n") || "(no text)"),
    message.raw && el("pre", JSON.stringify(message.raw, null, 2)),
    el("div.buttons", messageCommands(message), finished && command("Forget key", `messages/${id}/forget`, forget)),
    el("ol.timeline", message.timeline.map((step) =>
      el("li", el("time.muted", when(step.time)), el("span", el("strong", `${step.subject} ${step.event} `), step.detail)))),
    message.actions.length && el("ul.rows", message.actions.map((action) => actionRow(action, false)))));
  $("dialog").showModal();
}

function open(token) {
  if (token) sessionStorage.token = token;
  if (sessionStorage.token) attempt(() => refresh().then(() => search()));
  else showLogin(true);
}

$("#login").onsubmit = (event) => (event.preventDefault(), open($("#token").value.trim()));
$("#search").onsubmit = (event) => (event.preventDefault(), attempt(() => search()));
$("#close").onclick = () => $("dialog").close();
setInterval(() => sessionStorage.token && !document.hidden && attempt(refresh), 5000);

(window.onhashchange = () => {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  history.replaceState(null, "", location.pathname);
  open(token);
})();
