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
        body: JSON.stringify({ text: message.text, seen: message.seen ?? 0 }),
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
    const item = bubble(`reply ${after}`, "reply", after);
    item.firstChild.innerHTML = JSON.parse(event.data).html;  // rendered by the server, with HTML escaped
    for (const link of item.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
    $("main").scrollTop = $("main").scrollHeight;
  });
  stream.addEventListener("working", (event) => {
    clearTimeout(timer);
    $("#working").hidden = true;
    if (event.data === "true") timer = setTimeout(() => ($("#working").hidden = false), 1000);
  });
}

$("form").onsubmit = (event) => {
  event.preventDefault();
  const text = $("#text").value.trim();
  if (!text) return;
  const id = [...crypto.getRandomValues(new Uint32Array(4))].map((n) => n.toString(16).padStart(8, "0")).join("");
  const message = { id, text, seen, at: Date.now() };
  localStorage[PENDING + id] = JSON.stringify(message);
  $("#text").value = "";
  $("#text").focus();
  send(message, event.submitter?.id === "twice" ? 2 : 1);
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
