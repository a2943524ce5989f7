// One thing with its buttons. A row is changed in place, and its buttons never trade places.
import { api, session } from "./api.js";
import { el, fill, onClick, set, status } from "./dom.js";
import { capital } from "./format.js";
import { steadily } from "./steady.js";

const LINGER = 30000;  // for how long a row that has been dealt with stays, with its outcome
const TAP_TOO_SOON = 700;

const stage = ({ state, changed, dismissed, forgotten }) => String([state, changed, dismissed, forgotten]);

export class Row {
  content = el("div.content");
  buttons = el("div.buttons");
  outcome = status("span");
  after = el("div.after", this.outcome);
  node = el("li.row", this.content, this.buttons, this.after);
  byLabel = new Map();
  saidAt = 0;

  // `look(item)` gives the row's `content`, and perhaps its `commands` and its `classes`.
  // Its `followUp(answer, age)` may give the text and tone that replace a command's outcome, once more is known.
  constructor(item, look) {
    this.look = look;
    this.update(item, this.buttons);
  }

  get isInUse() {
    return this.isRefused || Date.now() - this.saidAt < LINGER || this.node.matches(":has(:focus-visible)");
  }

  // A button that comes later goes on a line below, so that it never appears under the pointer.
  update(item, place = this.after) {
    if (item.changes < this.item?.changes) return;  // a slow answer, from before the last change
    const { content, commands = {}, classes = "", followUp } = this.look(item);
    if (this.item) this.keepOutcomeTrue(item);
    const news = this.answer && followUp?.(this.answer, Date.now() - this.saidAt);
    if (news) this.reword(...news);
    if (item.needs_person) this.troubledAfter = item.attempts;
    else if (item.state === "done") this.troubledAfter = undefined;
    this.item = item;
    this.node.className = `row ${classes}`;
    fill(this.content, content);
    this.commands = session.me.read_only ? {} : commands;
    for (const [label, command] of Object.entries(this.commands)) {
      if (command && !this.byLabel.has(label)) this.byLabel.set(label, place.appendChild(this.button(label)));
      if (this.byLabel.has(label)) this.byLabel.get(label).ariaDisabled = String(!command);  // `disabled` drops the focus
    }
  }

  // An outcome is about the item as it then was, so it goes when the item moves on.
  keepOutcomeTrue(item) {
    if (stage(item) !== stage(this.item)) {
      const ending = this.ending(item);
      this.answer = null;
      if (ending || this.outcome.textContent) this.say(...(ending || [""]));
    } else if (item.message_changes !== this.item.message_changes && this.answer?.recorded) this.reword(this.answer.recorded);
  }

  // "Queued" is no outcome, so the row goes on to say what came of it.
  ending({ attempts, needs_person, state }) {
    if (!(attempts > this.troubledAfter)) return null;
    if (needs_person) return [`It was tried again, and ${state === "failed" ? "failed" : `is ${state}`} again.`, "bad"];
    return state === "done" ? ["It was tried again, and is done.", "good"] : null;
  }

  button(label) {
    return onClick(el("button", label), (event) => this.act(label, event), (text) => {
      steadily(() => this.say(capital(text), "bad"));
      this.isRefused = true;
    });
  }

  say(text, tone = "") {
    set(this, { saidAt: Date.now(), isRefused: false, answer: null });
    this.reword(text, tone);
  }

  reword(text, tone = "") {
    fill(set(this.outcome, { className: tone }), text);
  }

  async act(label, event) {
    if (event.pointerType === "touch" && event.timeStamp - this.buttons.movedAt < TAP_TOO_SOON) {
      throw new Error("This row has only just moved here, so nothing was done.");
    }
    // Taken before any dialog opens, so that the command is about the row as the operator saw it.
    const { url, path, ask } = this.commands[label];
    if (url) return location.hash === url ? dispatchEvent(new Event("hashchange")) : location.assign(url);
    const body = ask ? await ask() : "";
    if (body === null) return;
    const answer = await api(path, body);
    steadily(() => {
      if (answer.changes < this.item.changes) return;  // a refresh has already shown what came after
      const ending = this.ending(answer);
      if (answer.id) this.update({ ...this.item, ...answer });
      this.say(...(ending ?? [answer.message_state === "done" ? answer.recorded : answer.outcome]));
      this.answer = ending ? null : answer;
    });
    document.dispatchEvent(new Event("changed"));
  }
}
