// The site that has this page in a frame. It says who the visitor is, so that no cookie is needed.
import { settings, tryStorage } from "./page.js";
import * as uploads from "./uploads.js";

export const base = location.pathname;
export const isEmbedded = settings.origins.length > 0;
export const changes = new EventTarget();  // "token" and "open"
let origin, state = { isOpen: true }, pass;

export const isOpen = () => state.isOpen;
export const takesFocus = () => state.takesFocus;
export const isCustomer = () => Boolean(state.token);
export const tell = (type, more) => origin && parent.postMessage({ type, ...more }, origin);

export function credentials() {
  if (!isEmbedded) return {};
  return { Authorization: state.token ? `Bearer ${state.token}` : `Visitor ${pass ?? state.pass ?? ""}` };
}

// Gets or renews what proves who the visitor is.
export async function renew() {
  if (isCustomer()) return tell("token");
  const options = { headers: credentials(), signal: AbortSignal.timeout(15000) };
  if (!isEmbedded) return fetch(base, options);  // it sets a cookie
  const response = await fetch(`${base}/pass`, { ...options, method: "POST", body: state.person });
  if (response.ok) tell("pass", ({ pass } = await response.json()));
}

function hearSite(greeted) {
  window.addEventListener("message", (event) => {
    if (event.source !== parent || !settings.origins.includes(event.origin) || !event.data?.person) return;
    if (origin && event.data.person !== state.person) return;  // a frame serves one person
    const before = state;
    [origin, state] = [event.origin, event.data];
    if (state.token !== before.token) changes.dispatchEvent(new Event("token"));
    if (state.isOpen && !before.isOpen) changes.dispatchEvent(new Event("open"));
    greeted();
  });
  parent.postMessage({ type: "ready" }, "*");  // it says nothing, and only the listed origins may frame this page
}
if (isEmbedded) await new Promise(hearSite);

// Part of the name of all that the browser keeps, so that each person finds only their own.
const ofSite = `${base}#${origin}#`;
const scopeOf = (person) => `${ofSite}${encodeURIComponent(person)}#`;
export const scope = isEmbedded ? scopeOf(state.person) : base;

// A page that does not say who is signed in has not signed the last customer out.
const isOthers = (key) => key.includes(ofSite) && !key.includes(scope) && !key.includes(scopeOf(state.lastCustomer));

function forgetOthers(area) {
  for (const key of Object.keys(area).filter(isOthers)) {
    if (key.startsWith("pending ")) uploads.forget(key.split(" ").at(-1));
    area.removeItem(key);
  }
}
if (isEmbedded) tryStorage(() => [localStorage, sessionStorage].forEach(forgetOthers));
