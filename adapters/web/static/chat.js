const $ = (selector) => document.querySelector(selector);
const base = location.pathname;
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const bubbles = new Map();
let seen = 0;  // the last reply on show; a message can answer no question after it

// A message is saved before it is sent, so that a retry after a reload carries the same id.
const PENDING = `pending ${base} `;
const RETRY_FOR = 3600e3;
const saved = () => Object.keys(localStorage).filter((key) => key.startsWith(PENDING))
  .map((key) => JSON.parse(localStorage[key])).sort((a, b) => a.at - b.at);

function bubble(id, kind, seq) {
  if (!bubbles.has(id)) {
    const item = document.createElement("li");
    item.className = kind;
    item.append(document.createElement("div"), document.createElement("small"));
    bubbles.set(id, item);
  }
  const item = bubbles.get(id);
  item.dataset.seq = seq;
  const later = [...$("#log").children].find((other) => other !== item && Number(other.dataset.seq) > seq);
  $("#log").insertBefore(item, later ?? null);
  $("main").scrollTop = $("main").scrollHeight;
  return item;
}

function showMine({ id, text }, seq, note) {
  const item = bubble(`mine ${id}`, "mine", seq);
  item.firstChild.textContent = text;
  item.lastChild.textContent = note;
}

const dropped = (count) => (count ? `${count} duplicate${count > 1 ? "s" : ""} dropped` : "");

async function loadHistory() {
  const response = await fetch(`${base}/messages`);
  if (!response.ok) throw new Error((await response.json()).detail);
  const { messages } = await response.json();
  for (const message of messages) showMine(message, message.seq, dropped(message.duplicates));
  return messages;
}

async function deliver(message) {
  for (let attempt = 0; Date.now() - message.at < RETRY_FOR; attempt++) {
    try {
      const response = await fetch(`${base}/messages`, {
        method: "POST",
        headers: { "Content-Type": "application/json", "Idempotency-Key": message.id },
        body: JSON.stringify({ text: message.text, choice: message.choice, seen: message.seen ?? 0 }),
        signal: AbortSignal.timeout(15000),
      });
      if (response.status < 500 && ![408, 429].includes(response.status)) return await response.json();
    } catch {
      // It may or may not have arrived. The id makes it safe to send again.
    }
    showMine(message, Infinity, "Retrying…");
    await pause(Math.min(500 * 2 ** attempt, 10000));
  }
  return { detail: "the server could not be reached" };
}

let sending = Promise.resolve();  // one at a time, so that they arrive in order
function send(message, copies) {
  showMine(message, Infinity, "Sending…");
  sending = sending.then(async () => {
    const answers = await Promise.all(Array.from({ length: copies }, () => deliver(message)));
    localStorage.removeItem(PENDING + message.id);
    const { seq, detail } = answers[0];
    const last = Math.max(0, ...[...bubbles.values()].map((item) => Number(item.dataset.seq)).filter(Number.isFinite));
    if (seq) showMine(message, seq, dropped(Math.max(...answers.map((answer) => answer.duplicates ?? 0))));
    else showMine(message, last, `Not delivered: ${detail ?? "this chat is closed to you"}`);
  });
}

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

function showHtml(item, html) {
  item.firstChild.innerHTML = html;  // rendered by the server, with HTML escaped
  for (const link of item.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
  $("main").scrollTop = $("main").scrollHeight;
}

function showReply(seq, { html, file, choices = [] }) {
  const item = bubble(`reply ${seq}`, "reply", seq);
  item.lastChild.replaceChildren(...choices.map(({ id, label }) => element("button", {
    textContent: label,
    onclick: () => {
      for (const button of item.querySelectorAll("button")) button.disabled = true;
      say({ text: label, choice: id }, 1);
    },
  })));
  showHtml(item, html);
  if (!file) return;
  const size = file.size < 1e6 ? `${Math.ceil(file.size / 1e3)} kB` : `${(file.size / 1e6).toFixed(1)} MB`;
  if (/^image\/(png|jpeg|gif|webp|bmp)$/.test(file.mime_type)) item.firstChild.append(element("img", { src: file.url, alt: "" }));
  item.firstChild.append(element("a", { href: file.url, download: file.name, textContent: `${file.name} (${size})` }));
}

function dropDraft() {
  bubbles.get("draft")?.remove();
  bubbles.delete("draft");
}

function say(content, copies) {
  const id = [...crypto.getRandomValues(new Uint32Array(4))].map((n) => n.toString(16).padStart(8, "0")).join("");
  const message = { id, ...content, seen, at: Date.now() };
  localStorage[PENDING + id] = JSON.stringify(message);
  send(message, copies);
}

function listen(after) {
  const stream = new EventSource(`${base}/events?after=${after}`);
  let timer;
  stream.onopen = () => ($("#status").textContent = "");
  stream.onerror = () => {
    $("#status").textContent = "Reconnecting…";
    if (stream.readyState === EventSource.CLOSED) setTimeout(() => listen(after), 2000);  // as after a proxy's 502
  };
  stream.addEventListener("reply", (event) => {
    seen = after = Number(event.lastEventId);
    dropDraft();
    showReply(after, JSON.parse(event.data));
  });
  stream.addEventListener("preview", (event) => {
    showHtml(bubble("draft", "reply draft", Infinity), JSON.parse(event.data).html);
    $("#working").hidden = true;
    clearTimeout(timer);
  });
  stream.addEventListener("decision", (event) => {
    const { seq, text } = JSON.parse(event.data);
    bubbles.get(`reply ${seq}`)?.lastChild.replaceChildren(text);
  });
  stream.addEventListener("working", (event) => {
    clearTimeout(timer);
    $("#working").hidden = true;
    if (event.data === "true") timer = setTimeout(() => ($("#working").hidden = false), 1000);
    else timer = setTimeout(dropDraft, 500);  // its reply may be on its way
  });
}

$("form").onsubmit = (event) => {
  event.preventDefault();
  const text = $("#text").value.trim();
  if (!text) return;
  say({ text }, event.submitter?.id === "twice" ? 2 : 1);
  $("#text").value = "";
  $("#text").focus();
};

$("#text").onkeydown = (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    $("form").requestSubmit();
  }
};

for (const message of saved()) send(message, 1);
for (;;) {
  try {
    listen((await loadHistory())[0]?.seq ?? 0);
    break;
  } catch (error) {
    $("#status").textContent = error.message;
    await pause(2000);
  }
}
