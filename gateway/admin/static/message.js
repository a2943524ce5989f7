// One message's page: the conversation, the facts beside it, and the raw events folded away.
import { api, NotFound } from "./api.js";
import { badges } from "./badge.js";
import { messageCommands } from "./commands.js";
import { entries, entryLook } from "./conversation.js";
import { el, emptyState, fill, link, set } from "./dom.js";
import { exactly, localised, number, person, timeOf } from "./format.js";
import { keptList } from "./kept.js";
import { Rows } from "./list.js";
import { conversationLink } from "./handovers.js";
import { reason } from "./looks.js";
import { messageUrl, searchUrl } from "./route.js";
import { steadily } from "./steady.js";

const subjectLook = (message) => ({
  commands: messageCommands(message, true),
  content: [
    el("div.headline", el("h1", message.to ? "Sent to " : "Message from ",
      el("bdi", message.to || message.sender_name || message.sender || "an unknown sender")), badges(message)),
    reason(message.reason),
    !message.to && el("p.facts", conversationLink(message.id)),
  ],
});

function details(message) {
  const turns = message.timeline.filter((step) => step.event === "turn");
  const terms = {
    Sender: message.sender && person(message.sender_name, message.sender),
    "Also known as": message.sender_aliases.join(", "),
    Account: link(searchUrl({ channel: message.channel }), message.channel),
    Received: timeOf(message.received, exactly),
    Duplicates: message.duplicates > 0 && `${number(message.duplicates)} caught`,
    "Model's turns": turns.length > 0 && turns.map((turn) => el("div", turn.detail)),
    "Belongs to": message.owner_record && link(messageUrl(message.owner_record), message.answered ? "The message that asked" : "An earlier message"),
    Conversation: link(searchUrl({ q: message.session }), "All its messages"),
    Key: el("code.copy", message.key),
    [message.forgotten ? "Key was forgotten" : `Key ${message.holds_key ? "is" : "was"} kept until`]: message.key_expires && timeOf(message.key_expires, exactly),
  };
  return Object.entries(terms).map(([term, value]) => value && [el("dt", term), el("dd", value)]);
}

const fileTexts = (message) => message.attachments.filter((file) => file.text || file.problem).map((file) =>
  el("details.raw.card", el("summary", file.text ? "Text of " : "Could not read ", el("bdi", file.name || file.kind)), el("pre.result", file.text || file.problem)));

const rawEvents = (message) => [
  el("ol.timeline", message.timeline.map((step) =>
    el("li", timeOf(step.time, exactly), el("div", el("strong", `${step.subject} ${step.event} `), el("span.verbatim", localised(step.detail)))))),
  message.raw && el("pre.result", JSON.stringify(message.raw, null, 2)),
];

export function messageView({ id, params }) {
  const subject = new Rows(subjectLook, { spec: "ul.subject" });
  const talk = new Rows(entryLook, { spec: "ol.rows.conversation", place: (entry) => -entry.at });
  const terms = el("dl.terms"), events = el("div"), files = el("div"), eventCount = el("span.count"), missing = el("div");
  const page = set(el("div", subject.list, el("div.split",
    el("div", talk.list, files, el("details.raw.card", el("summary", "Raw events ", eventCount), events)),
    el("aside.card", el("h2", "Details"), terms))), { hidden: true });
  let wantedAction = params.action, turn = 0;

  // The card gets the focus, and not one of its buttons, so that a second Enter decides nothing.
  function leadTo(row) {
    set(row.node, { tabIndex: -1 }).focus({ preventScroll: true });
    row.node.scrollIntoView({ block: "center" });
    steadily(() => {});  // its buttons have moved
  }

  return {
    title: "Message",
    nodes: [el("p.back", link(keptList()?.url ?? searchUrl({}), `‹ ${keptList()?.view.title ?? "Messages"}`)), missing, page],
    async refresh() {
      const ownTurn = ++turn;
      const message = await api(`messages/${encodeURIComponent(id)}`).catch((error) => {
        if (!(error instanceof NotFound)) throw error;
      });
      if (ownTurn !== turn || !page.isConnected) return;
      page.hidden = !message;
      fill(missing, !message && emptyState("There is no such message", "Its link may be cut short, or the message is older than the history that the gateway keeps."));
      if (!message) return;
      subject.show([message]);
      talk.show(entries(message));
      steadily(() => {
        fill(terms, details(message));
        const texts = JSON.stringify(message.attachments);
        if (files.texts !== texts) fill(set(files, { texts }), fileTexts(message));  // or an open one would close
        fill(events, rawEvents(message));
        fill(eventCount, number(message.timeline.length));
      });
      if (talk.rows.has(wantedAction)) leadTo(talk.rows.get(wantedAction));
      wantedAction = null;
    },
  };
}
