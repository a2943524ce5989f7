// The From and To fields of a search. A time is optional: a day alone means that whole day, in the browser's zone.
import { el, set } from "./dom.js";

const FIRST_DAY = "1971-01-01", LAST_DAY = "9999-12-31";

function moment(label, name, value = "") {
  const [day, time = ""] = value.split("T");
  const date = set(el("input"), { type: "date", name, min: FIRST_DAY, max: LAST_DAY, value: day, ariaLabel: `${label}: day` });
  const clock = set(el("input"), { type: "time", value: time, ariaLabel: `${label}: time, if any` });
  date.oninput = clock.oninput = () => (date.required = Boolean(clock.value));
  return { node: el("div.moment", el("span", label), date, clock), read: () => date.value && [date.value, clock.value].filter(Boolean).join("T") };
}

export function periodFields({ since, until }) {
  const from = moment("From", "since", since), to = moment("To", "until", until);
  const folded = el("details.dates", el("summary", "Dates"), el("div.period", from.node, to.node));
  folded.addEventListener("invalid", () => (folded.open = true), true);  // or the browser could not point to the field
  return { node: set(folded, { open: Boolean(since || until) }), read: () => ({ since: from.read(), until: to.read() }) };
}

function start(text) {
  const date = new Date(text.includes("T") ? text : `${text}T00:00`);
  if (!(date.getFullYear() >= 1971 && date.getFullYear() <= 9999)) throw new Error(`${text} is not a date between the years 1971 and 9999.`);
  return date;
}

// The first instant of the period, and the first instant after it. They are in microseconds, as record ids are.
export function bounds({ since, until }) {
  const end = until && start(until);
  if (until?.includes("T")) end.setMinutes(end.getMinutes() + 1);
  else if (until) end.setDate(end.getDate() + 1);
  return { since: since && start(since) * 1000, until: end && end * 1000 };
}
