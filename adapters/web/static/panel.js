// What the page has only in a site's panel: a way to close it, and a count of the replies that came while it was shut.
import { $, isTouch, tryStorage } from "./page.js";
import { changes, isEmbedded, isOpen, scope, takesFocus, tell } from "./site.js";

const READ = `read ${scope}`;
let latest = 0, unread = 0, read = tryStorage(() => Number(localStorage[READ] ?? Infinity)) || Infinity;

function markRead() {
  [read, unread] = [latest, 0];
  if (latest) tryStorage(() => localStorage.setItem(READ, latest));
  tell("unread", { count: 0 });
}

export function noteReply(seq, isNew) {
  if (!isEmbedded) return;
  latest = seq;
  if (isOpen()) markRead();
  else if (isNew || seq > read) tell("unread", { count: ++unread });
}

// A frame that has only just been shown cannot take the focus until it has a size.
function focus() {
  if (!takesFocus() || isTouch()) return;  // a phone's keyboard would cover what there is to read
  const observer = new ResizeObserver(() => $("#text").offsetWidth && observer.disconnect($("#text").focus()));
  observer.observe($("#text"));
}

if (isEmbedded) {
  $("#close").hidden = false;
  $("#close").onclick = () => tell("close");
  document.addEventListener("keydown", (event) => event.key === "Escape" && !event.isComposing && tell("close"));
  changes.addEventListener("open", () => focus(markRead()));
  focus();
}
