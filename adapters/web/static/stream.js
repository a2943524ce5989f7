// Reads the event stream. A browser opens only six connections to a host, so one tab holds it open and the others poll.
import { base, credentials, scope } from "./site.js";

const SILENCE = 12000;  // the server writes every five seconds
const POLL = 5000;

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export class NotKnown extends Error {}  // the cookie, the pass or the token is missing or refused

function urlOf(path, query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  return `${base}/${path}${given.length ? "?" : ""}${new URLSearchParams(given)}`;
}

export async function request(path, query, signal = AbortSignal.timeout(15000)) {
  const response = await fetch(urlOf(path, query), { headers: credentials(), signal });
  if (response.status === 401) throw new NotKnown((await response.json().catch(() => ({}))).detail);
  return response;
}

// Unlike fetch, XMLHttpRequest tells how much of a body has left.
export const send = (path, query, { headers, body, timeout, signal, onProgress }) => new Promise((resolve, reject) => {
  signal.throwIfAborted();
  const call = new XMLHttpRequest();
  call.open("POST", urlOf(path, query));
  for (const header of Object.entries({ ...credentials(), ...headers })) call.setRequestHeader(...header);
  Object.assign(call, { timeout, responseType: "json", onerror: reject, ontimeout: reject, onabort: reject });
  call.onload = () => (call.status === 401 ? reject(new NotKnown()) : resolve(call));
  if (onProgress) call.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
  signal.addEventListener("abort", () => call.abort());
  call.send(body);
});

// Yields each event, and `null` whenever it has caught up. EventSource hides keep-alives, so it cannot notice a cut.
export async function* events(query, stop = new AbortController()) {
  let watchdog = setTimeout(() => stop.abort(), SILENCE);
  try {
    const response = await request("events", query, stop.signal);
    if (!response.ok) throw new Error(response.statusText);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = ""; ;) {
      const { value, done } = await reader.read();
      if (done) throw new Error("the stream ended");
      clearTimeout(watchdog);
      watchdog = setTimeout(() => stop.abort(), SILENCE);
      const blocks = (rest + value).split("\n\n");
      rest = blocks.pop();
      for (const block of blocks) {
        const fields = Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/s, 2)));
        if (block === ":") yield null;
        else if (fields.event) yield { name: fields.event, seq: Number(fields.id), data: JSON.parse(fields.data) };
      }
    }
  } finally {
    clearTimeout(watchdog);
    stop.abort();
  }
}

const tabs = new BroadcastChannel(scope);
let leads = false, heardAt = 0, isBehind = false, wake = () => {}, reading = new AbortController();

tabs.onmessage = ({ data }) => {
  heardAt = Date.now();
  if (data === "leading" && leads) {
    leads = false;
    reading.abort("handed over");
  }
  if (data === "changed") wake((isBehind = true));
};

export function lead() {
  if (leads) return;
  leads = true;
  tabs.postMessage("leading");
  wake();
}

export const restart = () => wake(reading.abort("handed over"));

// Returns when it is time to read again.
export async function listen(query, handle) {
  const stop = (reading = new AbortController());
  let hasNews = isBehind = false;
  try {
    for await (const event of events(query, stop)) {
      handle(event);
      if (event) hasNews ||= !["preview", "expiry"].includes(event.name);
      else if (leads) hasNews = tabs.postMessage(hasNews ? "changed" : "alive");
      else break;
    }
  } catch (error) {
    if (stop.signal.reason === "handed over") return;
    throw error;
  }
  if (!isBehind) await Promise.race([pause(POLL), new Promise((resolve) => (wake = resolve))]);
  if (Date.now() - heardAt > SILENCE) lead();
}
