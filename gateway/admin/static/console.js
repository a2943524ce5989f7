// Starts the console: signs in, shows the view that the URL names, and keeps that view up to date.
import { accountsView, isStuck } from "./accounts.js";
import { api, PROXY_TOKEN, session, WrongToken } from "./api.js";
import { approvalsView } from "./approvals.js";
import { auditView } from "./audit.js";
import { badge } from "./badge.js";
import { conversationsView } from "./conversations.js";
import { showDeskCount } from "./handovers.js";
import { $, el, emptyState, fill, set, showError } from "./dom.js";
import { dropList, keepList, takeList } from "./kept.js";
import { messageView } from "./message.js";
import { acceptedToday, messagesView } from "./messages.js";
import { countNeeds, needsView } from "./needs.js";
import { currentRoute } from "./route.js";
import { resetRoom } from "./steady.js";
import { shareSignIn } from "./tabs.js";
import { usageView } from "./usage.js";

const REFRESH_EVERY = 5000;
const VIEWS = new Map(Object.entries({
  needs: needsView,
  conversations: conversationsView,
  approvals: approvalsView,
  messages: (route) => (route.id ? messageView(route) : messagesView(route)),
  accounts: accountsView,
  usage: usageView,
  audit: auditView,
}));
const noView = () => ({ title: "Not found", nodes: [emptyState("There is no such page", "Choose one of the tabs.")], refresh() {} });
const otherTabs = shareSignIn(signIn);
let view = null;

function showCounts(overview) {
  const { channels, open_questions } = overview, needs = countNeeds(overview);
  showDeskCount(overview.conversations);
  const stuck = channels.filter(isStuck).length;
  const counts = { needs, approvals: open_questions, messages: acceptedToday(overview), accounts: stuck || channels.length };
  for (const [tab, n] of Object.entries(counts)) {
    fill($(`#tab-${tab} .count`), n > 0 && n.toLocaleString("en", { notation: n < 10000 ? "standard" : "compact" }));
  }
  set($("#tab-accounts .count"), { title: stuck ? "Stuck accounts" : "" }).classList.toggle("urgent", stuck > 0);
}

// Each view is built anew, so nothing of the last one can stay on screen. Only a list that was left for a message is kept.
function showView() {
  const route = currentRoute(), kept = takeList();
  view = kept?.view ?? (VIEWS.get(route.tab) ?? noView)(route);
  document.title = `${view.title} · once-gateway`;
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.id === `tab-${route.tab}` ? "page" : null;
  const hadFocus = $("main").contains(document.activeElement) || $("nav").contains(document.activeElement);
  $("main").replaceChildren(kept?.node ?? el("div.view", view.nodes));
  resetRoom(kept?.room);
  scrollTo(0, kept?.top ?? 0);
  if (hadFocus) $("main").focus({ preventScroll: true });
}

function leaveView() {
  view = null;
  $("dialog")?.close();
  showError("");
}

async function refresh() {
  const { token } = session;
  if (!token) return;
  try {
    const me = session.me ?? await api("me");
    if (token !== session.token) return;
    session.me = me;
    fill($("#me"), set(el("bdi", me.name), { title: me.name }), me.read_only && badge("read only"));
    document.body.className = "signed-in";
    if (!view) showView();
    const reading = api("overview");
    await Promise.all([reading.then((overview) => token === session.token && showCounts(overview)), view.refresh(reading)]);
    $("#offline").hidden = true;
  } catch (error) {
    if (token !== session.token) return;
    if (error instanceof WrongToken && token === PROXY_TOKEN) {
      signIn("", "You are no longer signed in. Reload the page to sign in again.");
    } else if (error instanceof WrongToken) {
      const hint = /[^!-~]|["']/.test(token) ? " It holds a quotation mark, a space or another unusual character." : "";
      signIn("", error.message + hint);
    } else set($("#offline"), { hidden: false, textContent: `${error.message} This page may be out of date.` });
  }
}

// The token lasts as long as the browser's tab. Where storage is denied, it lasts until a reload.
function storedToken(token) {
  try {
    if (token !== undefined) sessionStorage.token = token;
    return sessionStorage.token ?? "";
  } catch {
    return "";
  }
}

// An empty token signs out.
function signIn(token, problem = "") {
  storedToken(token === PROXY_TOKEN ? "" : token);
  $("#sign-out").hidden = token === PROXY_TOKEN;  // only the proxy can sign its user out
  set(session, { token, me: null });
  dropList();
  leaveView();
  for (const node of document.querySelectorAll("main, #me, nav .count")) node.replaceChildren();
  fill($("#login-error"), problem);
  $("#login").reset();
  if (token) return refresh();
  set(document, { title: "once-gateway console" }).body.className = "signed-out";
  $("#offline").hidden = true;
  $("#token").focus();
}

// A request that is let in without a token has come through a sign-on proxy.
async function findToken() {
  if (!storedToken()) otherTabs.ask();
  const token = storedToken() || await api("me").then(() => PROXY_TOKEN, () => "");
  if (!session.token) signIn(token);
}

function followUrl(event) {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token && !location.hash.startsWith("#/")) {
    history.replaceState(null, "", location.pathname);
    signIn(token);
  } else if (session.token) {
    if (view && event?.oldURL) keepList(view, event.oldURL);
    leaveView();
    refresh();
  } else findToken();
}

$("#login").onsubmit = (event) => (event.preventDefault(), signIn($("#token").value.trim()));
$("#sign-out").onclick = () => (otherTabs.signOut(), history.replaceState(null, "", location.pathname), signIn(""));
$("#error button").onclick = () => showError("");
document.addEventListener("changed", refresh);
document.onvisibilitychange = () => document.hidden || refresh();
window.onhashchange = followUrl;
followUrl();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_EVERY));
  if (!document.hidden) await refresh();
}
