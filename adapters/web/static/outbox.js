// What has been typed and is not yet stored by the server. It is sent in order, and only the visitor removes any.
import { dropUnsentBut, follow, holdButtons, showMine, showUnsent } from "./log.js";
import { tryStorage, word } from "./page.js";
import { scope } from "./site.js";
import { NotKnown, pause, restart, send } from "./stream.js";
import * as uploads from "./uploads.js";

const PENDING = `pending ${scope} `;
const RETRY_FOR = 3600e3;  // later than this, the visitor may not want it sent any more
const FILE_LIMITS = ["own_files", "page_files"];  // these take hours to pass, so the visitor decides what to do
const unsaved = new Map();  // where storage is denied or full
let visitor, isSending = false, trouble = "", wake = () => {};
let upload;  // the message whose files are leaving: its `id`, the `share` that has left, and a way to `stop`

export const hasUnsaved = () => unsaved.size > 0 || uploads.hasUnsaved();

function pending() {
  const saved = tryStorage(() => Object.keys(localStorage).filter((key) => key.startsWith(PENDING))
    .map((key) => JSON.parse(localStorage[key])));
  return [...(saved || []).filter(({ id }) => !unsaved.has(id)), ...unsaved.values()].sort((a, b) => a.at - b.at);
}

// Before it is sent, so that a retry after a reload carries the same id.
function save(message) {
  if (tryStorage(() => localStorage.setItem(PENDING + message.id, JSON.stringify(message)))) unsaved.delete(message.id);
  else unsaved.set(message.id, message);
}

// Changes the message as it is now: it may have been stored, removed or stopped while a request was under way.
function update(id, changes) {
  for (const message of pending()) if (message.id === id) save({ ...message, ...changes });
}

export function forget(id) {
  if (pending().some((message) => message.id === id && message.files?.length)) uploads.forget(id);
  unsaved.delete(id);
  tryStorage(() => localStorage.removeItem(PENDING + id));
}

function whyHeld(message) {
  if (message.refusal) return message.refusal;
  if (visitor && message.visitor && message.visitor !== visitor) return word("other_conversation");
  if (message.isStopped) return word("stopped");
  return Date.now() - (message.resumed ?? message.at) > RETRY_FOR && word("too_old");
}

// Ends the upload of a message that has been removed or stopped, here or in another tab.
function stopUnwantedUpload() {
  if (upload && !pending().some(({ id, isStopped }) => id === upload.id && !isStopped)) upload.stop.abort();
}
window.addEventListener("storage", stopUnwantedUpload);

function remove(id) {
  forget(id);
  stopUnwantedUpload();
  wake();
  flush();
}

function statusOf(message, isBehindHeld) {
  if (isBehindHeld && !goesAhead(message)) return word("behind");
  if (upload?.id === message.id && upload.share) return word("uploading", { percent: Math.floor(upload.share * 100) });
  return trouble || word("sending");
}

function draw() {
  const messages = pending();
  let isBehindHeld = false;
  dropUnsentBut(messages.map(({ id }) => id));
  holdButtons(messages.map(({ choice }) => choice));
  for (const message of messages) {
    const reason = whyHeld(message), removal = { [word("remove")]: () => remove(message.id) };
    if (reason) {
      showUnsent(message, word(message.inDoubt && !message.refusal ? "in_doubt" : "not_sent", { reason }), {
        [word("send_now")]: () => flush(update(message.id, { visitor, refusal: "", isStopped: false, resumed: Date.now() })),
        ...removal,
      }, true);
    } else if (!message.pressed_stop || trouble) {
      showUnsent(message, statusOf(message, isBehindHeld), message.files?.length || trouble ? removal : {});
    }
    isBehindHeld ||= Boolean(reason);
  }
}

// JSON, or a form if the message has files. Nothing if its files are gone.
async function bodyOf({ id, text, choice, seen = 0, seenFor, files = [] }) {
  const fields = { text, choice, seen, seen_for: seenFor };
  if (!files.length) return JSON.stringify(fields);
  const form = new FormData(), contents = await uploads.read(id);
  form.append("message", JSON.stringify({ ...fields, files: files.map(({ name }) => name) }));
  for (const data of contents ?? []) form.append("file", new Blob([data]));
  return contents && form;
}

// What was stored, or a `refusal`, or nothing if it is to be sent again. The id makes that safe.
async function post(message, attempt) {
  const body = await bodyOf(message), isForm = body instanceof FormData;
  if (!body) return { refusal: word("files_lost") };
  update(message.id, { inDoubt: true });
  try {
    const call = await send("messages", { visitor }, {
      headers: { ...(isForm ? {} : { "Content-Type": "application/json" }), "Idempotency-Key": message.id },
      body,
      timeout: isForm ? 300000 : 15000,
      signal: attempt.stop.signal,
      onProgress: isForm && ((share) => follow(() => draw((attempt.share = share)))),
    });
    const { status } = call, limit = call.getResponseHeader("Page-Limit"), answer = call.response ?? {};
    if (status < 300 && answer.key) return answer.seq ? answer : { refusal: word("closed") };
    if (limit) update(message.id, { inDoubt: message.inDoubt });  // this attempt stored nothing
    if (FILE_LIMITS.includes(limit)) return { refusal: word(limit) };
    if (status >= 400 && status < 500 && ![408, 429].includes(status)) {
      return { refusal: word("refused", { status, detail: answer.detail ?? `the server answered ${status}` }) };
    }
    trouble = limit ? word("retrying_because", { reason: word(limit) }) : word("retrying");
  } catch (error) {
    if (attempt.stop.signal.aborted) {
      if (attempt.share < 1) update(message.id, { inDoubt: message.inDoubt });  // half a form stores nothing
      return null;
    }
    if (error instanceof NotKnown) restart(update(message.id, { inDoubt: message.inDoubt }));
    trouble = word("retrying");
  }
  return null;
}

// The oldest message, unless it is held. A stop overtakes the messages that it has held back.
// A stop or a tap does not wait behind a message that the gateway has no room for.
function goesAhead(message) {
  return message.isStop || Boolean(message.choice);
}

function next() {
  const messages = pending();
  return messages.find((message, place) => (place === 0 || goesAhead(message)) && !whyHeld(message));
}

export async function flush() {
  follow(draw);
  if (isSending || !visitor) return;
  isSending = true;
  for (let failures = 0, message; (message = next()); follow(draw)) {
    if (!message.visitor) save((message = { ...message, visitor }));
    const attempt = { id: message.id, share: 0, stop: new AbortController() };
    upload = message.files?.length ? attempt : undefined;
    const answers = (await Promise.all(Array.from({ length: message.copies ?? 1 }, () => post(message, attempt)))).filter(Boolean);
    upload = undefined;
    if (!answers.length && next()?.id === message.id) {
      follow(draw);
      await Promise.race([pause(Math.min(500 * 2 ** failures++, 10000)), new Promise((resolve) => (wake = resolve))]);
      continue;
    }
    [failures, trouble] = [0, ""];
    for (const { seq, duplicates, refusal } of answers) {
      if (seq) follow(() => showMine({ ...message, seq, duplicates }, forget(message.id)));
      else update(message.id, { refusal });
    }
  }
  isSending = false;
}

export const retryNow = () => wake();
export const speakAs = (name) => flush((visitor = name));

export function add(content, attached) {
  const id = [...crypto.getRandomValues(new Uint32Array(4))].map((n) => n.toString(16).padStart(8, "0")).join("");
  if (content.isStop) {  // what is unsent would otherwise keep the stop waiting, or run after it
    for (const message of pending()) if (!message.isStop) update(message.id, { isStopped: true });
    stopUnwantedUpload();
    wake();
  }
  if (attached.length) uploads.keep(id, attached.map(({ data }) => data));
  const files = attached.map(({ name, size }) => ({ name, size }));
  save({ id, ...content, files, visitor, at: Math.max(Date.now(), (pending().at(-1)?.at ?? 0) + 1) });
  flush();
}
