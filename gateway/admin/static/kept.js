// Keeps a list while the operator reads its messages, so that going back finds the same rows in the same place.
import { $ } from "./dom.js";
import { currentRoute } from "./route.js";
import { room } from "./steady.js";

let kept = null;
history.scrollRestoration = "manual";

const isMessage = ({ tab, id }) => tab === "messages" && Boolean(id);

export const keptList = () => kept;
export const dropList = () => void (kept = null);

// Call this when the URL has changed, with the view that is still on show and the URL that it had.
export function keepList(view, oldUrl) {
  const url = new URL(oldUrl).hash || "#/";
  if (isMessage(currentRoute()) && !isMessage(currentRoute(url))) kept = { url, view, node: $("main .view"), top: scrollY, room: room() };
}

// The kept list, if the URL is its own again. Any other list takes its place.
export function takeList() {
  if (isMessage(currentRoute())) return null;
  const found = kept?.url === (location.hash || "#/") ? kept : null;
  dropList();
  return found;
}
