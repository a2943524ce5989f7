// Who has a conversation, in words: on the desk, on its tab and in the audit trail.
import { $, el, fill, link, set } from "./dom.js";
import { count, number } from "./format.js";

const HANDS = { waiting: ["warn", "Waiting"], person: ["good", "With a person"], bot: ["plain", "With the bot"] };
const CHANGES = {
  begun: "The conversation left the bot",
  taken: "A person took the conversation",
  "given back": "The conversation went back to the bot",
  unanswered: "Nobody answered the customer, so the bot came back",
  ended: "The hand-over ended early",
};

export const conversationUrl = (id) => `#/conversations/${id}`;
export const conversationLink = (id) => link(conversationUrl(id), "Open the conversation");
export const hands = ({ state }) => el(`span.badge.${HANDS[state][0]}`, HANDS[state][1]);

export function waited(iso) {
  const minutes = Math.floor((Date.now() - new Date(iso)) / 60000);
  if (minutes < 1) return "under a minute";
  if (minutes < 120) return count(minutes, "minute");
  return minutes < 2880 ? count(Math.floor(minutes / 60), "hour") : count(Math.floor(minutes / 1440), "day");
}

export function showDeskCount({ open, waiting }) {
  const node = set($("#tab-conversations .count"), { title: waiting ? "Waiting for an answer" : "With a person" });
  fill(node, open > 0 && number(waiting || open));
  node.classList.toggle("urgent", waiting > 0);
}

export const handoverHead = (entry) => el("div.event-head", el("span.label", "Hand-over"), el("span", CHANGES[entry.outcome]));
