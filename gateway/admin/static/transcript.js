// A conversation as it grows. Only what has changed is drawn again, so a selection, the focus and the reader's place survive.
import { download } from "./api.js";
import { el, fill, link, onClick, set } from "./dom.js";
import { facts, timeOf } from "./format.js";
import { reason } from "./looks.js";
import { markup } from "./markup.js";
import { messageUrl } from "./route.js";

const NEAR_END = 24;  // pixels
const SIDES = { customer: "Customer", owner: "Owner", colleague: "Colleague", bot: "Bot" };
const UNDELIVERED = { failed: ["bad", "Not delivered"], unknown: ["warn", "May not have arrived"], queued: ["busy", "Not sent yet"], started: ["busy", "Sending"] };

const fileButton = (entry) => (name, number) =>
  onClick(set(el("button.file", el("bdi", name)), { title: "Download" }), () => download(`messages/${entry.record}/files/${number}`, name));

const words = (entry) => (entry.markup ? markup(entry.markup) : [
  entry.quoted && el("blockquote.verbatim", entry.quoted),
  entry.text && el("p.verbatim", entry.text),
  entry.files.length > 0 && el("div.chips", entry.files.map(fileButton(entry))),
  !entry.text && !entry.files.length && el("p.muted", "(no text)"),
]);

function delivery(entry) {
  if (!entry.state || entry.state === "done") return null;
  const [tone, label] = UNDELIVERED[entry.state] ?? ["plain", "Not sent"];
  return [el(`span.badge.${tone}`, label), reason(entry.reason), tone !== "busy" && facts(link(messageUrl(entry.record), "Open the message"))];
}

// The side comes first and from the gateway, since a customer may call themselves anything.
function draw(node, entry) {
  const [label, bubble, state] = node.children;
  fill(label, facts(el("strong", SIDES[entry.by]), entry.name && el("bdi", entry.name), entry.change, timeOf(entry.time)));
  fill(bubble, words(entry));
  fill(state, delivery(entry));
}

export class Transcript {
  turns = new Map();
  isAtEnd = true;
  seen = "0";  // the customer's latest message that has been in view
  list = set(el("ol.turns"), { ariaLive: "polite" });
  cut = set(el("p.facts.center", "Earlier messages are under Messages."), { hidden: true });
  newer = set(el("button.newer.primary", "New messages"), { hidden: true, onclick: () => this.toEnd() });

  // `footer` stays below the last message.
  constructor(footer) {
    this.scroller = set(el("div.scroller", this.cut, this.list, footer), { tabIndex: 0, role: "region", ariaLabel: "The conversation" });
    this.node = el("div.transcript", this.scroller, this.newer);
    this.scroller.onscroll = () => this.notePlace();
    this.scroller.addEventListener("toggle", () => ((this.isAtEnd = false), this.notePlace()), true);  // what unfolds is read from its top
    new ResizeObserver(() => this.isAtEnd && this.toEnd()).observe(this.scroller);
  }

  notePlace() {
    const { scrollHeight, scrollTop, clientHeight } = this.scroller;
    // A box that has just shrunk has not been scrolled by anyone.
    this.isAtEnd = scrollHeight - scrollTop - clientHeight < NEAR_END || (this.isAtEnd && scrollTop >= this.top);
    this.top = scrollTop;
    if (!this.isAtEnd) return;
    this.seen = this.latest;
    this.newer.hidden = true;
  }

  toEnd() {
    this.scroller.scrollTop = this.scroller.scrollHeight;
    this.notePlace();
  }

  get isBeingSelected() {
    return !getSelection().isCollapsed && this.scroller.contains(getSelection().anchorNode);
  }

  show({ entries, seen, is_cut }, drawFooter) {
    const wanted = new Set(entries.map(({ seq }) => seq)), hasGrown = entries.some(({ seq }) => !this.turns.has(seq));
    for (const [seq, node] of this.turns) if (!wanted.has(seq)) node.remove(), this.turns.delete(seq);
    let next = this.list.firstChild;
    for (const entry of entries) {
      const node = this.turns.get(entry.seq) ?? this.list.insertBefore(el(`li.turn.by-${entry.by}`, el("div"), el("div.bubble"), el("div.delivery")), next);
      const drawn = JSON.stringify(entry);
      if (node.drawn !== drawn) draw(set(node, { drawn }), entry);
      this.turns.set(entry.seq, node);
      next = node.nextSibling;
    }
    drawFooter();
    this.cut.hidden = !is_cut;
    this.latest = seen;
    if (hasGrown) this.newer.hidden = false;
    if (this.isBeingSelected) this.isAtEnd = false;
    if (this.isAtEnd) this.toEnd();
    else this.notePlace();
  }
}
