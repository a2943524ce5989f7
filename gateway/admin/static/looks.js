// How a message, an action, a reply and a turned-away sender look in a list.
import { badge, badges } from "./badge.js";
import { effectCommands, messageCommands, ownKey } from "./commands.js";
import { el, link } from "./dom.js";
import { count, facts, localised, person, timeOf } from "./format.js";
import { messageUrl } from "./route.js";

// The three columns that every list has: the state, who and when, and what.
export const columns = (state, who, context, ...what) => [
  el("div.state", state),
  el("div.from", el("div.who", who), facts(...context)),
  el("div.what", what),
];

export const party = (item) => (item.to ? ["To ", el("bdi", item.to)] : person(item.sender_name, item.sender));
export const reason = (text) => text && el("div.reason", localised(text));
export const quote = (text) => text && ["For “", el("bdi", text.length > 80 ? `${text.slice(0, 80)}…` : text), "”"];
export const actionName = (action) => [el("code", action.name), ownKey(action) && [" ", el("bdi", action.key)]];

export const messageLook = (message) => ({
  commands: messageCommands(message),
  content: columns(badges(message), party(message), [message.channel, timeOf(message.received)],
    el("div.title", link(messageUrl(message.id), message.text || message.files.join(", ") || "(no text)")),
    reason(message.reason),
    facts(message.silent && "No reply was sent", message.duplicates && count(message.duplicates, "duplicate"))),
});

export const effectLook = (effect) => ({
  commands: effectCommands(effect),
  content: columns(badges(effect), party(effect), [effect.channel, timeOf(effect.time)],
    el("div.title", link(messageUrl(effect.record), effect.kind === "reply" ? effect.text || effect.name : actionName(effect))),
    reason(effect.reason),
    facts(quote(effect.message_text))),
});

export const strangerRow = ({ name, sender, aliases, channel, time, count: messages }) =>
  el("li.row", el("div.content", columns(badge("turned away"), el("bdi", name || sender), [channel, timeOf(time)],
    el("div", "To let this sender in, add ", el("code.copy", sender), " to the account's ", el("code", "allow_from"), "."),
    facts(count(messages, "message"), aliases.length > 0 && `also known as ${aliases.join(", ")}`))));
