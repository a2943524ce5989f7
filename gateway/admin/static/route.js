// Every view and search has a URL, in the fragment: #/messages?q=refund, or #/messages/1767225600000000.
import { withQuery } from "./api.js";

export const messageUrl = (id, action) => withQuery(`#/messages/${id}`, { action });
export const searchUrl = (query) => withQuery("#/messages", query);

export function currentRoute(fragment = location.hash) {
  const hash = fragment.slice(1);
  const [, tab, id, query] = /^\/?([^/?]*)\/?([^?]*)\??(.*)$/s.exec(hash);
  return { tab: tab || "needs", id, params: Object.fromEntries(new URLSearchParams(query)) };
}

// Records a search that the view is already showing, so that Reload and Back come to it again.
export function remember(url) {
  if (url !== location.hash) history.pushState(null, "", url);
}
