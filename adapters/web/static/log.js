// The conversation on screen. Bubbles stand in the order of their `seq`, whatever order they come in.
import { copyButton, fileView, setHtml, timeOf } from "./content.js";
import { $, element, toast, word } from "./page.js";

const bubbles = new Map();
const main = $("main");
const LAST = 2 ** 53;  // above every `seq`: first the draft, then what is unsent

const isAtEnd = () => main.scrollHeight - main.scrollTop - main.clientHeight < 60;
let isMovedByPage = false;  // since the buttons' places were last noted

function scrollTo(top) {
  const before = main.scrollTop;
  main.scrollTop = top;
  isMovedByPage ||= main.scrollTop !== before;
}

export const toEnd = () => scrollTo(main.scrollHeight);
main.onscroll = () => isAtEnd() && ($("#newer").hidden = true);
$("#newer").onclick = toEnd;

let height = main.clientHeight;  // a phone's keyboard takes room from below
new ResizeObserver(() => {
  scrollTo(main.scrollTop + Math.max(0, height - main.clientHeight));
  height = main.clientHeight;
}).observe(main);

// Only a reader who is at the end is moved, and no further than the first line of what is new.
export function follow(change) {
  const wasAtEnd = isAtEnd(), count = bubbles.size;
  const item = change();
  if (wasAtEnd) scrollTo(Math.max(main.scrollTop, item ? item.offsetTop - 8 : main.scrollHeight));
  else if (bubbles.size > count) $("#newer").hidden = false;
}

export function keepPlace(change) {
  const below = main.scrollHeight - main.scrollTop;
  change();
  scrollTo(main.scrollHeight - below);
}

function bubble(id, kind, seq) {
  if (!bubbles.has(id)) {
    const parts = {
      text: element("div", { className: "text", dir: "auto" }),
      files: element("div", { className: "files" }),
      choices: element("div", { className: "choices" }),
      foot: element("small"),
    };
    bubbles.set(id, element("li", { className: kind, parts }, ...Object.values(parts)));
  }
  const item = bubbles.get(id);
  if (item.seq !== seq) {
    item.seq = seq;
    $("#log").insertBefore(item, [...$("#log").children].find((other) => other.seq > seq) ?? null);
  }
  return item;
}

export function remove(id) {
  bubbles.get(id)?.remove();
  bubbles.delete(id);
}

export function note(text) {
  const stored = [...bubbles.values()].map((item) => item.seq).filter((seq) => seq < LAST);
  bubble(Symbol(), "note", Math.max(0, ...stored)).parts.text.textContent = text;
  toEnd();
}

// The answer to a post has neither the time nor the files' URLs. The stream brings both, before it or after it.
export function showMine({ id, text, files = [], seq, time, duplicates, pressed_stop }) {
  if (pressed_stop) return remove(id);
  if (!text && !files.length) return;  // it has been erased
  const item = bubble(id, "mine", seq), { parts } = item;
  item.classList.remove("unsent", "held");
  if (!item.time) {
    parts.text.textContent = text;
    parts.files.replaceChildren(...files.map(fileView));
  }
  item.time ??= time;
  const count = (item.duplicates = Math.max(item.duplicates ?? 0, duplicates ?? 0));
  const dropped = count ? [element("span", { className: "dropped" }, word(count > 1 ? "duplicates" : "duplicate", { count }))] : [];
  parts.foot.replaceChildren(...dropped, timeOf(item.time ?? Date.now() / 1000));
  return item;
}

export function showUnsent({ id, text, files = [], at }, status, commands = {}, isHeld = false) {
  if (bubbles.get(id)?.seq < LAST) return;
  const item = bubble(id, "mine unsent", LAST + 2 * at), { parts } = item, names = Object.keys(commands).join();
  item.classList.toggle("held", isHeld);
  if (item.commands !== names) {  // a button that is replaced at each step of an upload could not be pressed
    item.commands = names;
    const buttons = Object.entries(commands).map(([textContent, command]) =>
      element("button", { textContent, onclick: (event) => event.detail > 1 || command() }));
    parts.text.textContent = text;
    parts.files.replaceChildren(...files.map(fileView));
    parts.foot.replaceChildren(element("span"), ...buttons);
  }
  if (parts.foot.firstChild.textContent !== status) parts.foot.firstChild.textContent = status;
}

export function dropUnsentBut(ids) {
  for (const [id, item] of bubbles) if (item.seq > LAST && !ids.includes(id)) remove(id);
}

export function showDraft(html) {
  const item = bubble("draft", "reply draft", LAST);
  item.ariaHidden = true;  // a screen reader would read it anew at each change, and the reply follows
  setHtml(item.parts.text, html);
  for (const control of item.querySelectorAll("a, button, [tabindex]")) control.tabIndex = -1;
  return item;
}

// What had been written of a reply when the message `seq` stopped it.
export function showStopped(seq, html) {
  const { parts } = bubble(`stopped ${seq}`, "reply stopped", seq - 0.5);
  setHtml(parts.text, html);
  parts.foot.textContent = word("cut_short");
}

export const showDecision = ({ seq, text }) =>
  bubbles.get(seq)?.parts.choices.replaceChildren(element("span", { className: "decision" }, text));

// A button that has just appeared or moved may have slid under a finger that was meant for another.
// A reader who scrolls knows where the buttons go, so that is not counted as moving.
const STEADY_AFTER = 1000;  // milliseconds
const places = new WeakMap();  // where each button was last seen on screen

let view = {}, scrolledByReader = 0;

function notePlaces() {
  const before = view;
  view = { top: main.scrollTop, size: `${main.scrollHeight} ${main.clientHeight}` };
  if (view.size === before.size && !isMovedByPage) scrolledByReader += view.top - before.top;
  isMovedByPage = false;
  for (const button of document.querySelectorAll(".choices button:enabled")) {
    const box = button.getBoundingClientRect(), known = places.get(button);
    const top = box.top + scrolledByReader, { left } = box;
    if (known && Math.abs(known.top - top) < 1 && known.left === left) continue;
    places.set(button, { top, left });
    button.ariaDisabled = true;
    clearTimeout(button.timer);
    button.timer = setTimeout(() => (button.ariaDisabled = false), STEADY_AFTER);
  }
}
main.addEventListener("scroll", notePlaces);
for (const box of [main, $("#log")]) new ResizeObserver(notePlaces).observe(box);

function isSteady(button) {
  notePlaces();
  return button.ariaDisabled === "false";
}

// A question's buttons are off for exactly as long as a tap on one of them waits to be sent.
let unsentChoices = [];
export function holdButtons(choices = unsentChoices) {
  unsentChoices = choices;
  for (const row of document.querySelectorAll(".choices:not(.retired):has(button)")) {
    const isHeld = [...row.children].some((button) => choices.includes(button.value));
    for (const button of row.children) {
      button.disabled = isHeld;
      if (isHeld) places.delete(button);
    }
  }
  notePlaces();
}

export function showReply(seq, { text, html, file, about, time, choices = [] }, choose) {
  const item = bubble(seq, "reply", seq), { parts } = item;
  setHtml(parts.text, html);
  if (about) parts.text.prepend(element("blockquote", { className: "about", textContent: about }));
  parts.files.replaceChildren(...(file ? [fileView(file)] : []));
  parts.choices.replaceChildren(...choices.map(({ id, label }) => element("button", {
    textContent: label,
    value: id,
    onclick: (event) => (isSteady(event.currentTarget) ? choose({ text: label, choice: id }) : toast(word("just_moved"), 3000)),
  })));
  parts.foot.replaceChildren(timeOf(time), ...(html && !choices.length ? [copyButton(word("copy"), text)] : []));
  if (choices.length) holdButtons();
  else notePlaces();
  return item;
}

export function retireButtons() {
  for (const row of document.querySelectorAll(".choices")) row.classList.add("retired");
  for (const button of document.querySelectorAll(".choices button")) button.disabled = true;
}
