// A badge for each state. Its word carries the meaning, and its colour only repeats that.
import { el } from "./dom.js";
import { capital } from "./format.js";

const TONES = {
  good: ["done", "approved", "answered", "healthy"],
  busy: ["queued", "running", "started", "waiting", "reply waiting"],
  warn: ["interrupted", "stale", "unknown", "reply unknown", "expired", "turned away", "not sent yet", "may not have arrived", "budget used up"],
  bad: ["failed", "refused", "reply failed", "stuck", "failing", "not delivered", "undelivered"],
};

export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "plain";
export const badge = (state, label = state) => el(`span.badge.${toneOf(state)}`, capital(label));

// Of a message, a reply or an action.
export const badges = (item) => [
  badge(item.state, item.failed_again ? `${item.state} again` : item.state),
  item.undelivered && badge(item.undelivered),
  item.dismissed && badge("dismissed"),
];
