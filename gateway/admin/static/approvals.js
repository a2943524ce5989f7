// The questions that wait for an answer. They are answered in the chat, never here.
import { badge } from "./badge.js";
import { el, emptyState, heading, link, set } from "./dom.js";
import { facts, timeLeft, timeOf } from "./format.js";
import { Listing } from "./list.js";
import { columns, party, quote, reason } from "./looks.js";
import { markup } from "./markup.js";
import { messageUrl } from "./route.js";

// `message` is the one that asked.
export const mayAnswer = (question, message) =>
  question.own ? message.sender_name || message.sender || "the sender" : question.may_answer.join(", ") || "anyone in that chat";

const questionLook = (question) => ({
  classes: "question",
  content: [
    columns(badge(question.state === "open" ? question.undelivered || "waiting" : "closed"), party({ ...question, to: "" }), [question.channel, timeOf(question.time)],
      question.context.length > 0 && set(el("blockquote.context", question.context.map(markup)), { tabIndex: 0 }),
      markup(question.markup),
      question.state === "open" && reason(question.reason),
      facts(quote(question.message_text), link(messageUrl(question.id), "Open the message"))),
    question.state === "open" && el("dl.terms",
      el("dt", "Waits for"), el("dd", el("bdi", mayAnswer(question, question)), facts(question.to)),
      el("dt", "Deadline"), el("dd", timeOf(question.deadline), facts(timeLeft(question.deadline)))),
  ],
});

export function approvalsView() {
  const reread = (questions) => questions.map((question) => ({ ...question, state: "closed" }));
  const questions = new Listing("questions", questionLook, { live: true, reread });
  const none = set(emptyState("Nobody is being asked", "An approval or a question shows here until it is answered or expires."), { hidden: true });
  questions.onchange = () => (none.hidden = questions.rows.size > 0);
  return {
    title: "Approvals",
    nodes: [heading("Approvals", "Approvals and questions that wait for an answer in the chat."), questions.nodes, none],
    refresh: () => questions.refresh(),
  };
}
