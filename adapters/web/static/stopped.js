// The text of replies that were stopped half way. The gateway stores no draft, so this tab keeps them across reloads.
import * as log from "./log.js";
import { tryStorage } from "./page.js";
import { scope } from "./site.js";

const KEY = `stopped ${scope}`;
const MOST = 20;
let drafts = tryStorage(() => JSON.parse(sessionStorage[KEY] ?? "[]")) || [];  // each has the `id` and `seq` of its stop

const save = (kept) => {
  drafts = kept.slice(-MOST);
  tryStorage(() => sessionStorage.setItem(KEY, JSON.stringify(drafts)));
};

export const has = (key) => drafts.some((draft) => draft.key === key);
export const keep = ({ key, html, after }, { id, seq }) => save([...drafts, { key, html, after, id, seq }]);

export function showBefore({ id, text }) {
  for (const draft of drafts) if (draft.id === id && text) log.showStopped(draft.seq, draft.html);  // no text: it was erased
}

// The stop came too late: the whole reply had been sent.
export function replaceWith(key, seq) {
  const late = drafts.find((draft) => draft.key === key && seq < draft.seq && seq > draft.after);
  if (!late) return;
  log.remove(`stopped ${late.seq}`);
  save(drafts.filter((draft) => draft !== late));
}
