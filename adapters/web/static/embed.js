// Runs in the company's own page: a launcher, a panel with the chat in a frame, and who is signed in.
// The server puts this in a function, whose argument is `settings`.
const script = document.currentScript, page = new URL(script.src.replace(/\/embed\.js([?#].*)?$/, ""));
if (!settings.origins.includes(location.origin)) return console.error(`once-gateway: add ${location.origin} to the account's embed`);
if (window.onceChat) return;

const STYLE = `
  :host { all: initial; }
  [hidden] { display: none !important; }
  button, iframe { position: fixed; right: 20px; z-index: 2147483000; box-sizing: border-box; border: 0; }
  button {
    bottom: 20px; display: grid; place-items: center; width: 56px; height: 56px; padding: 0; border-radius: 50%;
    background: #2f5bd8; color: #fff; box-shadow: 0 4px 14px #0004; cursor: pointer; -webkit-tap-highlight-color: transparent;
  }
  button:focus-visible { outline: 2px solid #fff; box-shadow: 0 0 0 5px #2f5bd8; }
  svg { width: 28px; height: 28px; fill: none; stroke: currentColor; stroke-width: 1.8; stroke-linecap: round; stroke-linejoin: round; }
  span { position: absolute; top: -4px; right: -4px; min-width: 12px; padding: 0 5px; border-radius: 11px; background: #c92a37; font: 600 12px/22px system-ui, sans-serif; }
  iframe {
    bottom: 88px; width: 400px; height: min(660px, 100dvh - 108px); border-radius: 16px;
    color-scheme: light dark; background: Canvas; box-shadow: 0 0 0 1px #8884, 0 12px 40px #0004;
  }
  @media (max-width: 520px), (max-height: 520px) {
    iframe { inset: 0; width: 100%; height: 100%; border-radius: 0; }
    button.covered { display: none; }
  }
  @media print { :host { display: none; } }`;
const ICONS = { chat: "M7 5h10a3 3 0 0 1 3 3v6a3 3 0 0 1-3 3h-5l-4 3v-3H7a3 3 0 0 1-3-3V8a3 3 0 0 1 3-3z", close: "M6 9l6 6 6-6" };
const KEY = `once-chat ${page}`;
const { tokenUrl } = script.dataset;

const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const holder = make("div", { id: "once-chat" }), root = holder.attachShadow({ mode: "open" });
const launcher = make("button", { type: "button" }), badge = make("span");
const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));

let frame, isOpen = false, isReady = false, unread = 0;
let takesFocus = false;  // only a panel that was opened on this page may take the keyboard from it
let token = "", sub = "";
let isKnown = false;  // the site has said who is signed in, or that nobody is
let changes = 0, isAsking = false;

// The site's own storage is used, since a browser may deny the frame any. It never holds a customer's token.
// `sub` is the last customer, `pass` proves an anonymous visitor, and `guest` is that visitor's secret, shared by all tabs.
const newRecord = (sub) => ({ sub, guest: crypto.getRandomValues(new Uint32Array(4)).join("-") });
let record = stored("localStorage") ?? newRecord("");

function stored(area) {
  try {
    return JSON.parse(window[area].getItem(KEY));
  } catch {
    return null;
  }
}

function store(area, value) {
  try {
    window[area].setItem(KEY, JSON.stringify(value));
  } catch {}  // then it lasts as long as this page
}

// Only to tell people apart here. The gateway checks the token.
function subjectOf(token) {
  try {
    return `sub ${JSON.parse(atob(token.split(".")[1].replace(/-/g, "+").replace(/_/g, "/"))).sub}`;
  } catch {
    return token && "unreadable";
  }
}

function tell() {
  const state = { token, pass: record.pass, person: sub || record.guest, lastCustomer: record.sub, isOpen, takesFocus };
  if (isReady) frame.contentWindow?.postMessage(state, page.origin);
  takesFocus &&= !isReady;
}

function draw() {
  if (frame) frame.hidden = !(isOpen && isReady);
  launcher.classList.toggle("covered", isOpen && isReady);
  launcher.ariaExpanded = isOpen;
  launcher.ariaLabel = launcher.title = isOpen ? settings.close : settings.title + (unread ? ` (${settings.newer}: ${unread})` : "");
  path.setAttribute("d", isOpen ? ICONS.close : ICONS.chat);
  Object.assign(badge, { textContent: unread, hidden: !unread });
}

// Each person gets a new frame, so nothing of the last one is left on screen or in memory.
function mount() {
  frame?.remove();
  [frame, isReady, unread] = [undefined, false, 0];
  if (isKnown || !tokenUrl) {
    frame = make("iframe", { src: `${page}?embed`, title: settings.title, allow: "clipboard-write" });
    root.append(frame);
  }
  draw();
}

function show(wanted) {
  isOpen = takesFocus = wanted;
  store("sessionStorage", { isOpen });
  if (isOpen && !isKnown && tokenUrl) askForToken();
  if (isOpen && !isReady) mount();  // an earlier frame may have failed to load
  draw();
  tell();
}

function signIn(fresh) {
  const next = subjectOf((token = fresh || "")), isAnother = next !== sub;
  record = stored("localStorage") ?? record;
  const hasLeft = record.sub !== next && Boolean(record.sub || record.pass);
  // Whoever signs in may have written the anonymous chat, so that ends too.
  if (next || record.sub) store("localStorage", (record = newRecord(next)));
  [sub, isKnown] = [next, true];
  changes++;
  // A frame that starts deletes what the last person left, so one is started even if the panel is shut.
  if (hasLeft || (frame ? isAnother : isOpen || stored("sessionStorage"))) mount();
  else tell();
}

async function askForToken() {
  window.dispatchEvent(new Event("oncechat:token"));
  if (!tokenUrl || isAsking) return;
  const before = changes;
  isAsking = true;
  try {
    const response = await fetch(tokenUrl, { cache: "no-store", redirect: "manual", signal: AbortSignal.timeout(15000) });
    const isNobody = [401, 403].includes(response.status) || response.type === "opaqueredirect";
    if (!response.ok && !isNobody) throw new Error(`it answered ${response.status}`);
    const fresh = isNobody ? "" : (await response.text()).trim();
    if (changes === before) signIn(fresh);  // a late answer must not undo a sign-out
  } catch (error) {
    console.error(`once-gateway: no token from ${tokenUrl}: ${error.message}`);
    if (!isKnown) setTimeout(askForToken, 5000);
  }
  isAsking = false;
}

// Another tab, or a later page of this tab, may have signed this person out.
function followOtherPages() {
  const latest = stored("localStorage") ?? newRecord("");
  const isStale = sub ? latest.sub !== sub : latest.guest !== record.guest;
  record = latest;
  if (!isStale) return;
  [token, sub, isKnown] = ["", "", !latest.sub];
  changes++;
  if (frame) mount();
  if (latest.sub) askForToken();  // after a sign-out, the site's own session may not have ended yet
}
window.addEventListener("storage", ({ key }) => (key === KEY || key === null) && followOtherPages());
window.addEventListener("pageshow", ({ persisted }) => persisted && followOtherPages());

function keepPass(pass) {
  const isCurrent = (stored("localStorage") ?? record).guest === record.guest;  // another tab may just have signed in
  if (isCurrent) store("localStorage", (record = { ...record, pass }));
}

window.addEventListener("message", ({ source, origin, data }) => {
  if (!frame || source !== frame.contentWindow || origin !== page.origin) return;
  if (data.type === "ready") tell((isReady = true));
  else if (data.type === "pass") keepPass(data.pass);
  else if (data.type === "token") askForToken();
  else if (data.type === "unread") unread = data.count;
  else if (data.type === "close") {
    show(false);
    launcher.focus();
  }
  draw();
});

const sheet = new CSSStyleSheet();  // unlike a style element, this needs no leave from the site's content security policy
sheet.replaceSync(STYLE);
root.adoptedStyleSheets = [sheet];
svg.setAttribute("viewBox", "0 0 24 24");
svg.append(path);
launcher.append(svg, badge);
launcher.onclick = () => show(!isOpen);
root.append(launcher);
if (document.body) document.body.append(holder);
else document.addEventListener("DOMContentLoaded", () => document.body.append(holder));

window.onceChat = { open: () => show(true), close: () => show(false), signIn, signOut: () => signIn("") };
// Where the panel covers the page, it must not hide the page that the visitor has just gone to.
isOpen = Boolean(stored("sessionStorage")?.isOpen) && Math.min(innerWidth, innerHeight) > 520;
if ("token" in script.dataset) signIn(script.dataset.token);
else if (tokenUrl) askForToken();
else if (stored("sessionStorage")) mount();
draw();
window.dispatchEvent(new Event("oncechat:ready"));
