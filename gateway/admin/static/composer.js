// The box that an operator answers in. An answer keeps its key until it has been sent, so a repeat is not sent twice.
import { session } from "./api.js";
import { el, fill, onClick, set } from "./dom.js";
import { capital } from "./format.js";

const MOST_FILES = 20;
const MOST_MB = 20;  // in Base64, and with the text, this fits the listener's limit
const draftsOf = new WeakMap();  // by operator, so that drafts last through a visit to another tab, but not a sign-out

// `randomUUID` is missing on a page without TLS.
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

const encoded = (file) => new Promise((resolve, reject) => set(new FileReader(), {
  onload: ({ target: { result } }) => resolve({ name: file.name, data: result.slice(result.lastIndexOf(",") + 1) }),
  onerror: () => reject(new Error(`${file.name} cannot be read, so nothing was sent.`)),
}).readAsDataURL(file));

function objection(file, others) {
  if (!file.size) return "it is empty";
  if (others.length >= MOST_FILES) return `an answer holds at most ${MOST_FILES} files`;
  return others.reduce((sum, { size }) => sum + size, file.size) > MOST_MB * 2 ** 20 && `an answer holds at most ${MOST_MB} MB`;
}

const isSame = (one, other) => one.text === other.text && one.files === other.files;

export class Composer {
  text = set(el("textarea"), { rows: 2, dir: "auto", placeholder: "Write to the customer", ariaLabel: "Your answer" });
  picker = set(el("input"), { type: "file", multiple: true, hidden: true });
  attached = el("div.chips");
  problem = set(el("p.bad"), { role: "alert" });
  send = onClick(el("button", "Send"), () => this.submit(), (text) => fill(this.problem, capital(text)));
  node = el("div.composer", this.problem, this.attached, this.text,
    el("div.buttons", this.picker, set(el("button", "Attach"), { onclick: () => this.picker.click() }), this.send));

  // `post(body)` sends an answer.
  constructor(post) {
    this.post = post;
    this.text.oninput = () => this.edit({ text: this.text.value });
    this.text.onkeydown = (event) => this.sendOnEnter(event);
    this.text.onpaste = ({ clipboardData }) => void (clipboardData.getData("text") || this.attach(clipboardData.files));
    this.picker.onchange = () => (this.attach(this.picker.files), (this.picker.value = ""));
  }

  show(conversation, maySend) {
    this.maySend = maySend;
    if (!this.draft) {
      const drafts = draftsOf.get(session.me) ?? draftsOf.set(session.me, new Map()).get(session.me);
      this.draft = drafts.get(conversation) ?? drafts.set(conversation, { text: "", files: [] }).get(conversation);
      this.draft.composer = this;
    }
    this.draw();
  }

  draw() {
    const { text, files, isSending } = this.draft, isReady = this.maySend && !isSending && Boolean(text.trim() || files.length);
    if (this.text.value !== text) this.text.value = text;
    this.send.ariaDisabled = String(!isReady);
    this.send.classList.toggle("primary", isReady);
    fill(this.send, isSending ? "Sending…" : "Send");
    if (this.attached.files !== files) set(this.attached, { files }).replaceChildren(...files.map((file) => this.chip(file)));
  }

  chip(file) {
    const onclick = () => this.edit({ files: this.draft.files.filter((other) => other !== file) });
    return set(el("button.file", el("bdi", file.name), " ×"), { ariaLabel: `Remove ${file.name}`, onclick });
  }

  // The operator may have left and come back while an answer was on its way, so the draft's latest box is drawn.
  edit(changes) {
    const draft = set(this.draft, changes);
    if (!draft.text && !draft.files.length) draft.tried = null;  // the same words, written anew, are another answer
    draft.composer.draw();
  }

  attach(picked) {
    const problems = [];
    for (const file of picked) {
      const why = objection(file, this.draft.files);
      if (why) problems.push(`${file.name} was not attached: ${why}.`);
      else this.edit({ files: [...this.draft.files, file] });
    }
    fill(this.problem, problems.join(" "));
  }

  // A touch keyboard has no other key for a new line. Safari marks the Enter that ends a composition only by its code.
  sendOnEnter(event) {
    const isComposing = event.isComposing || event.keyCode === 229;
    if (event.key !== "Enter" || event.shiftKey || isComposing || matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    if (!event.repeat) this.send.click();
  }

  async submit() {
    const { draft } = this, { text, files, tried } = draft;
    const key = tried && isSame(tried, draft) ? tried.key : newKey();
    fill(this.problem);
    this.edit({ tried: { key, text, files }, isSending: true });
    try {
      await this.post(JSON.stringify({ key, text, files: await Promise.all(files.map(encoded)) }));
      const typedSince = draft.text.startsWith(text) ? draft.text.slice(text.length) : draft.text;
      this.edit({ tried: null, text: typedSince, files: draft.files.filter((file) => !files.includes(file)) });
    } catch (error) {
      throw error.message.startsWith("The gateway did not answer") ? new Error("The gateway did not answer, so this may have been sent. Send it again unchanged, and it arrives only once.") : error;
    } finally {
      this.edit({ isSending: false });
    }
  }
}
