// Numbers, times and people, in words.
import { el, set } from "./dom.js";

export const number = (n) => n.toLocaleString("en");
export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const exactly = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

export function when(time) {
  const date = new Date(time), isToday = date.toDateString() === new Date().toDateString();
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleString([], { ...(!isToday && { year, month: "short", day: "numeric" }), hour: "numeric", minute: "2-digit" });
}

// Stored reasons give their times in UTC. This gives them in the browser's zone, like every other time on the page.
export const localised = (text) => text.replace(/(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(?: UTC|\+00:00)/g, (written, day, time) =>
  (Number.isNaN(Date.parse(`${day}T${time}Z`)) ? written : exactly(`${day}T${time}Z`)));

export const timeOf = (iso, format = when) => set(el("time", format(iso)), { dateTime: iso, title: exactly(iso) });

export function timeLeft(iso) {
  const minutes = Math.ceil((new Date(iso) - Date.now()) / 60000);
  if (minutes <= 0) return "no time left";
  if (minutes < 120) return `${count(minutes, "minute")} left`;
  return `${minutes < 2880 ? count(Math.round(minutes / 60), "hour") : count(Math.round(minutes / 1440), "day")} left`;
}

// <bdi> keeps a name that is written from right to left from turning the words beside it around.
export const person = (name, id) => [el("bdi", name || id), name && id && name !== id && [" ", el("bdi.id", id)]];
export const who = (item) => item.to || (item.sender_name ? `${item.sender_name} (${item.sender})` : item.sender) || "an unknown sender";

// Small facts on one line, with dots between them.
export function facts(...parts) {
  const given = parts.filter(Boolean);
  return given.length > 0 && el("div.facts", given.map((part, index) => [index > 0 && " · ", part]));
}
