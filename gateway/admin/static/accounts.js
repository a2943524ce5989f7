// Each account's health and traffic, and the senders who were turned away.
import { badge } from "./badge.js";
import { accountCommands } from "./commands.js";
import { el, fill, heading, link, set } from "./dom.js";
import { count, facts, number, timeOf, when } from "./format.js";
import { Rows } from "./list.js";
import { columns, reason, strangerRow } from "./looks.js";
import { messageUrl, searchUrl } from "./route.js";
import { steadily } from "./steady.js";

const HOUR = 3.6e6;
const CHECK_TAKES = 12000;  // a paused platform that is up has answered by then

export const isStuck = ({ since }) => Boolean(since);

const health = (account) => badge(isStuck(account) ? "stuck" : account.healthy ? "healthy" : "failing");
const waiting = (account) => account.waiting_replies > 0 && `${count(account.waiting_replies, "reply", "replies")} waiting`;
const since = (account) => account.since && ["since ", timeOf(account.since)];

// What came of "Try now". A check of a paused platform leaves no trace when it fails, so only time tells.
const afterTry = (account) => ({ asked, paused }, age) => {
  if (!asked) return null;
  if (!account.waiting_replies) return ["No reply is waiting any more."];
  if (account.failed >= asked) return ["It was tried again, and failed again.", "bad"];
  return paused && isStuck(account) && age > CHECK_TAKES ? ["The platform was checked, and sending is still paused.", "bad"] : null;
};

export const accountLook = (account) => ({
  followUp: afterTry(account),
  commands: accountCommands(account),
  content: columns(health(account), account.id, [since(account)],
    el("div", waiting(account)), reason(account.cause)),
});

function chart(tallies, now) {
  const hours = Array.from({ length: 24 }, (_, i) => ({ hour: now - 23 + i, accepted: 0, duplicate: 0 }));
  for (const tally of tallies) {
    if (tally.hour > now - 24) hours[tally.hour - now + 23][tally.what] += tally.count;
  }
  const most = Math.max(1, ...hours.map((hour) => hour.accepted + hour.duplicate));
  const total = (what) => el("span", el(`i.${what}`), el("strong", number(hours.reduce((sum, hour) => sum + hour[what], 0))), ` ${what}`);
  const bars = hours.map((hour) => set(el("div.bar", ["duplicate", "accepted"].map((what) => {
    const part = el(`i.${what}`);
    part.style.height = `${hour[what] && Math.max(3, (100 * hour[what]) / most)}%`;
    return part;
  })), { title: `${when(hour.hour * HOUR)}: ${hour.accepted} accepted, ${hour.duplicate} duplicate` }));
  return el("figure", el("figcaption", total("accepted"), " ", total("duplicate")), el("div.bars", bars),
    el("div.axis", el("span", "24 hours ago"), el("span", "now")));
}

const TICK_STATES = { stale: "missed", ignored: "skipped" };

// The schedule's zone may not be the browser's, so these times name theirs.
const zoned = (time) => `${when(time)} ${new Intl.DateTimeFormat([], { timeZoneName: "short" }).formatToParts(new Date(time))
  .find(({ type }) => type === "timeZoneName").value}`;

const ticks = ({ words, last, next }) => [
  el("div", words),
  facts(last ? ["Last tick ", link(messageUrl(last.id), timeOf(last.time, zoned)), `, ${TICK_STATES[last.state] ?? last.state}`] : "No tick yet",
    next && ["Next ", timeOf(next, zoned)]),
];

const cardLook = (account) => ({
  classes: "card",
  followUp: afterTry(account),
  commands: accountCommands(account),
  content: [
    el("div.headline", el("h2", link(searchUrl({ channel: account.id }), account.id)), health(account)),
    facts(account.ttl && `TTL ${account.ttl}`, account.connection, waiting(account), since(account)),
    account.schedule && ticks(account.schedule),
    chart(account.tallies, account.now),
    reason(account.cause),
  ],
});

export function accountsView() {
  const cards = new Rows(cardLook, { spec: "ul.rows.accounts", place: () => 0 }), strangers = el("ul.rows.card");
  const head = el("div.section-head", el("div", el("h2", "Senders who were turned away"), el("p.muted", "The latest ones. A search under Messages finds the others.")));
  const turnedAway = set(el("section", head, strangers), { id: "turned-away", hidden: true });
  return {
    title: "Accounts",
    nodes: [heading("Accounts", "Each account's health, and its traffic in the last 24 hours."), cards.list, turnedAway],
    async refresh(reading) {
      const { channels, tallies, denied } = await reading;
      const now = Math.max(Math.floor(Date.now() / HOUR), ...tallies.map((tally) => tally.hour));
      cards.show(channels.map((account) => ({ ...account, now, tallies: tallies.filter(({ channel }) => channel === account.id) })));
      steadily(() => {
        fill(strangers, denied.map(strangerRow));
        turnedAway.hidden = !denied.length;
      });
    },
  };
}
