import * as composer from "./composer.js";
import * as log from "./log.js";
import * as outbox from "./outbox.js";
import { $, tryStorage, word } from "./page.js";
import * as panel from "./panel.js";
import * as site from "./site.js";
import * as stopped from "./stopped.js";
import { events, lead, listen, NotKnown, pause, request, restart } from "./stream.js";

const VISITOR = `visitor ${site.scope}`;
const STOP_BUTTON = "once:stop";
const SHOWN_AFTER = { working: 1000, unseen: 1000, queued: 2000, unreachable: 0 };  // milliseconds, for each busy state
const REPLY_GRACE = 300;  // when a run has ended, the reply that replaces its draft may still be on its way

let visitor = tryStorage(() => sessionStorage[VISITOR] ?? "");
let earliest, stopWords = [];
let activity = {}, activityTimer, expiryTimer;
let draft;  // its `key` names the message that is being answered, and `after` the reply before it
let seen = 0;  // the last reply on show; a message can answer no question after it
let seenSince = 0;  // when it appeared; a typed yes needs the time to read it
let said = 0;  // every message up to this one is on show
let latestSaid = 0, isCaughtUp = false;

const isStopWord = (text) => stopWords.includes(text) || stopWords.includes(text.normalize("NFKC").trim().toLowerCase());

function say(content, files = []) {
  const isStop = content.pressed_stop || (!content.choice && !files.length && isStopWord(content.text));
  outbox.add({ ...content, isStop, seen, seenFor: (performance.now() - seenSince) / 1000 }, files);
  log.toEnd();
  lead();
}
composer.onSend(say);

$("#stop").onclick = (event) => event.detail > 1 || say({ text: word("stop"), choice: STOP_BUTTON, pressed_stop: true });

// These buttons go away once they are pressed. Someone who pressed one by keyboard goes on in the text box.
document.addEventListener("click", ({ target, detail }) => {
  if (!detail && target.matches('#stop, .unsent button, .choices [aria-disabled="false"]')) $("#text").focus();
}, true);

function dropDraft() {
  draft = undefined;
  log.remove("draft");
}

function showStored(message) {
  outbox.forget(message.id);
  if (draft && message.seq > said && (message.pressed_stop || (!message.files.length && isStopWord(message.text)))) {
    stopped.keep(draft, message);
    dropDraft();
  }
  stopped.showBefore(message);
  return log.showMine(message);
}

function dropStaleDraft() {
  const isLive = activity.state === "offline" || (activity.state === "working" && activity.key === draft?.key);
  if (!isLive) log.follow(dropDraft);
}

function showActivity({ state, key }) {
  const before = activity;
  activity = { state, key };
  if (state !== before.state || key !== before.key) setTimeout(dropStaleDraft, REPLY_GRACE);
  if (state === before.state) return;
  clearTimeout(activityTimer);
  activityTimer = setTimeout(() => log.follow(() => {
    const text = word(state) ?? "";
    Object.assign($("#working"), { textContent: text, hidden: !text });
    $("#stop").hidden = !(state in SHOWN_AFTER);
  }), SHOWN_AFTER[state] ?? REPLY_GRACE);
}

function handle(event) {
  if (!event) {
    [said, isCaughtUp, $("#status").textContent] = [latestSaid, true, ""];
    return;
  }
  const { name, seq, data } = event, move = isCaughtUp ? log.follow : log.keepPlace;
  if (name === "reply") {
    [seen, seenSince] = [seq, performance.now()];
    move(() => {
      if (data.key === draft?.key) dropDraft();
      stopped.replaceWith(data.key, seq);
      return log.showReply(seq, data, say);
    });
    panel.noteReply(seq, isCaughtUp);
  } else if (name === "message") {
    latestSaid = Math.max(latestSaid, data.seq);
    move(() => showStored(data));
  } else if (name === "preview" && !stopped.has(data.key)) {
    draft = { ...data, after: seen };
    showActivity({ state: "working", key: data.key });
    move(() => log.showDraft(data.html));
  } else if (name === "expiry") {
    clearTimeout(expiryTimer);
    expiryTimer = setTimeout(site.renew, 1000 * Math.max(data.seconds / 2, data.seconds - 60, 1));
  } else if (name === "decision") log.showDecision(data);
  else if (name === "activity") showActivity(data);
}

async function history(query) {
  const response = await request("messages", query);
  if (!response.ok) throw new Error(response.statusText);
  const page = await response.json();
  stopWords = page.stop;
  log.keepPlace(() => page.messages.forEach(showStored));
  return { ...page, from: page.more ? page.messages[0].seq : 0 };
}

async function begin() {
  const page = await history({});
  if (visitor && visitor !== page.visitor) {
    log.retireButtons();
    log.note(word("cookie_lost"));
  }
  visitor = page.visitor;
  tryStorage(() => sessionStorage.setItem(VISITOR, visitor));
  seen = earliest = page.from;
  said = latestSaid = page.messages.at(-1)?.seq ?? 0;
  log.keepPlace(() => ($("#earlier").hidden = !earliest));
  outbox.speakAs(visitor);
}

$("#earlier").onclick = async () => {
  Object.assign($("#earlier"), { disabled: true, textContent: word("earlier") });
  try {
    const { from } = await history({ visitor, before: earliest });
    for await (const event of events({ visitor, after: from, before: earliest })) {
      if (!event) break;
      if (event.name === "reply") log.keepPlace(() => log.showReply(event.seq, event.data, say));
      if (event.name === "decision") log.keepPlace(() => log.showDecision(event.data));
    }
    log.keepPlace(() => ($("#earlier").hidden = !(earliest = from)));
  } catch {
    $("#earlier").textContent = word("earlier_failed");
  }
  $("#earlier").disabled = false;
};

window.onbeforeunload = (event) => {
  if (outbox.hasUnsaved() || composer.hasUnsaved()) event.preventDefault();
};
window.onfocus = lead;
site.changes.addEventListener("token", () => outbox.retryNow(restart()));
site.changes.addEventListener("open", () => {
  seenSince = performance.now();  // nothing could be read while the panel was shut
  requestAnimationFrame(log.toEnd);
  lead();
});

function whyCut(error, losses) {
  if (!(error instanceof NotKnown) || losses < 2) return "reconnecting";
  if (site.isCustomer()) console.error(`once-gateway: ${error.message}`);
  return site.isCustomer() ? "not_signed_in" : site.isEmbedded ? "reconnecting" : "needs_cookies";
}

outbox.flush();
lead();
if (site.isEmbedded && !site.isCustomer()) await site.renew().catch(() => {});
for (let isKnown = false, losses = 0; ;) {
  try {
    if (!isKnown) await begin();
    else if (activity.state === "offline") await history({ visitor, before: 1 });  // for `stopWords` alone
    [isKnown, losses] = [true, 0];
    await listen({ visitor, after: seen, said }, handle);
  } catch (error) {
    const isLost = error instanceof NotKnown;
    losses += isLost;
    $("#status").textContent = word(whyCut(error, losses));
    showActivity({ state: "offline" });
    outbox.flush();
    if (isLost) await site.renew().catch(() => {});
    // A customer's new token comes later, from the site, and is for the same conversation.
    await pause(isLost && losses === 1 ? 300 * site.isCustomer() : 2000);
    isKnown &&= !isLost || site.isCustomer();
  }
}
