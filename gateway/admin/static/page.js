// Everything from the API enters the page as a text node, through `el`.
export const $ = (selector) => document.querySelector(selector);
export const when = (iso) => new Date(iso).toLocaleString([], { dateStyle: "short", timeStyle: "medium" });
export const number = (n) => n.toLocaleString("en");
export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;

export function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.flat().filter(Boolean));
  return node;
}

// Leaves what has not changed alone, so that a selection in it survives.
export function fill(node, ...children) {
  const fresh = el("div", ...children);
  if (fresh.innerHTML !== node.innerHTML) node.replaceChildren(...fresh.childNodes);
}

export class WrongToken extends Error {}
export class NoAnswer extends Error {}

export const session = { token: "" };

export async function api(path, body) {
  const bytes = String.fromCharCode(...new TextEncoder().encode(session.token));  // a header holds only bytes
  const options = { method: body === undefined ? "GET" : "POST", body, headers: { Authorization: `Bearer ${bytes}` } };
  let response, answer;
  try {
    response = await fetch(`api/${path}`, { ...options, signal: path.startsWith("all/") ? null : AbortSignal.timeout(30000) });
    answer = response.status === 404
      ? await response.json().catch(() => ({ detail: "There is no such message." }))
      : await response.json();
  } catch {
    throw new NoAnswer(body === undefined ? "The gateway does not answer." : "The gateway did not answer. It may have done this.");
  }
  if (response.status === 401) throw new WrongToken("That token is not the right one.");
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

// It stays until it is closed.
export function showError(text) {
  $("#error span").textContent = text;
  $("#error").hidden = !text;
}

// The second click of a double click, and any click while the first is at work, do nothing.
export function onClick(button, work, fail = showError) {
  let isBusy = false;
  button.onclick = async (event) => {
    if (event.detail > 1 || isBusy || button.ariaDisabled === "true") return;
    isBusy = true;
    await Promise.resolve().then(() => work(event)).catch((error) => fail(error.message));
    isBusy = false;
  };
  return button;
}

// What is under the pointer stays there. A finger gives no warning, so rows remember when they last moved.
export function steadily(change) {
  const scope = $("dialog[open]") ?? $("main");
  const anchor = scope.querySelector("button:hover") ?? scope.querySelector("li:hover .buttons");
  const top = (node) => Math.round(node.getBoundingClientRect().top);
  const before = new Map([...scope.querySelectorAll("li .buttons"), anchor].filter(Boolean).map((node) => [node, top(node)]));
  change();
  scope.style.paddingTop = "";
  if (anchor?.offsetParent) {
    ($("dialog[open]") ?? window).scrollBy(0, top(anchor) - before.get(anchor));
    const short = before.get(anchor) - top(anchor);  // the page could not scroll back that far
    if (short > 0) scope.style.paddingTop = `${short + parseFloat(getComputedStyle(scope).paddingTop)}px`;
  }
  for (const node of scope.querySelectorAll("li .buttons")) {
    if (!(Math.abs(top(node) - before.get(node)) <= 2)) node.movedAt = performance.now();  // a new one too
  }
}
