// Tells what happened to a message as a conversation: what was said, what was decided, and what was done.
import { badge, badges, toneOf } from "./badge.js";
import { mayAnswer } from "./approvals.js";
import { effectCommands } from "./commands.js";
import { el, link } from "./dom.js";
import { count, facts, person, timeLeft, timeOf, when } from "./format.js";
import { actionName, reason } from "./looks.js";
import { markup } from "./markup.js";
import { messageUrl } from "./route.js";

const CLOSED = {
  expired: "Nobody answered in time",
  undelivered: "The question could not be delivered",
  withdrawn: "The question was withdrawn",
  void: "This question's outcome no longer counts",
};

const microseconds = (iso) => new Date(iso).getTime() * 1000;
const chip = (text) => el("span.chip", text);

// The entries of a message's page. `at` orders them, on the scale of record ids.
export function entries(message) {
  const { answered, questions, looks } = message;
  // Previews and edits only redraw another reply.
  const isTold = (effect) => effect.kind === "action" || !["preview", "edit"].includes(effect.name) || effect.needs_person || effect.dismissed;
  const effects = [...message.actions, ...message.prompted].filter(isTold);
  const lastShown = (question) => Math.max(0, ...effects.filter(({ id }) => question.replies.includes(id)).map(({ seq }) => Number(seq)));
  const decisionAt = (question) => Math.max(lastShown(question), question.closed ? microseconds(question.closed) - 1000 : 2 ** 53 - 1) + 1;
  return [
    answered && { id: "asked", kind: "asked", at: 0, question: answered, message },
    !message.to && { id: "said", kind: "said", at: 1, message },
    answered && { id: "answered", kind: "decision", at: 2, question: answered, message, isOwnAnswer: true },
    ...effects.map((effect) => ({ ...effect, at: Number(effect.seq), look: looks[effect.id], message })),
    message.silent && { id: "silent", kind: "silent", at: 2 ** 53 },
    ...questions.map((question) => ({ id: question.id, kind: "decision", at: decisionAt(question), question, message })),
  ].filter(Boolean);
}

const bubble = ({ mentions, markup: nodes, file, choices, hint }) => el("div.bubble",
  mentions.length > 0 && el("p.mentions", mentions.map((name) => `@${name}`).join(" ")),
  markup(nodes),
  file && chip(`${file.name} · ${count(file.size, "byte")}`),
  hint.length > 0 && el("div.hint", markup(hint)),
  choices.length > 0 && el("div.chips", choices.map(chip)));

function said({ message }) {
  const texts = [message.text, ...message.merged].filter(Boolean), files = message.attachments;
  return {
    classes: "said",
    content: [
      facts(el("strong", el("bdi", message.sender_name || message.sender || "The sender")), timeOf(message.received)),
      el("div.bubble",
        message.quoted && el("blockquote.verbatim", message.quoted),
        texts.map((text) => el("p.verbatim", text)),
        files.length > 0 && el("div.chips", files.map((file) => chip(file.name || file.kind))),
        !texts.length && !files.length && el("p.muted", "(no text)")),
    ],
  };
}

const asked = ({ question, message }) => ({
  classes: "reply",
  content: [
    facts(el("strong", "Bot"), "asked this for another message"),
    question.replies.map((id) => message.looks[id]).filter(Boolean).map(bubble),
  ],
});

const silent = () => ({ content: el("p.note", "The handler finished without sending a reply.") });

// A reply to whoever answered a question names them as their decision does.
function addressee({ to, to_id, message }) {
  const name = [message.answered, ...message.questions].find((question) => to_id && question?.answered_by === to_id)?.answered_by_name;
  return person(name, to);
}

function reply(effect) {
  const covering = effect.message.questions.findLast((question) => question.approval && question.replies.includes(effect.id));
  const role = effect.name === "reply" ? covering && "shown with the question" : effect.name;
  const isPlain = effect.state === "done";
  return {
    classes: effect.to && !effect.message.to && !effect.message.answered ? "reply elsewhere" : "reply",
    commands: effectCommands(effect, true),
    content: [
      facts([el("strong", "Bot"), effect.to && [" to ", addressee(effect)]], role, timeOf(effect.time)),
      effect.look && bubble(effect.look),
      !isPlain && el("div.delivery", badges(effect), reason(effect.reason)),
    ],
  };
}

function action(effect) {
  const hasResult = effect.state === "done" && effect.result_json && effect.result_json !== "null";
  const blocks = effect.message.blocked_on.includes(effect.id);
  return {
    classes: `event action ${toneOf(effect.state)}`,
    commands: effectCommands(effect, true),
    content: [
      el("div.event-head", el("span.label", "Action"), badges(effect), el("strong", actionName(effect)), facts(timeOf(effect.time))),
      hasResult && el("pre.result", effect.result_json),
      reason(effect.reason),
      blocks && el("p", "The message has stopped here, so a retry would only stop again. Look in the other system, then say whether this happened."),
    ],
  };
}

function decision({ question, message, isOwnAnswer }) {
  const verdict = !question.approval ? "answered" : question.granted ? "approved" : question.refused ? "refused" : "unanswered";
  const state = { open: "waiting", answered: verdict }[question.state] ?? question.state;
  const decider = question.answered_by || question.answered_by_name;
  const byWhom = ["by ", decider ? person(question.answered_by_name, question.answered_by) : "the sender"];
  const headline = { open: ["for ", el("bdi", mayAnswer(question, message))], answered: byWhom }[question.state];
  const answer = message.answer_records[question.id];
  return {
    classes: `event decision ${toneOf(state)}`,
    content: [
      el("div.event-head", el("span.label", question.approval ? "Approval" : "Question"), badge(state),
        el("strong", headline ?? CLOSED[question.state]), facts(question.closed && timeOf(question.closed))),
      facts(
        question.state === "open" && `Until ${when(question.deadline)}, ${timeLeft(question.deadline)}`,
        question.state === "void" && (question.answer_key || question.granted) && [`It had been ${verdict} `, question.answer_key && byWhom],
        question.answer && ["The answer was “", el("bdi", question.answer), "”"],
        `Code ${question.code}`,
        isOwnAnswer ? link(messageUrl(message.owner_record), "Open the message that asked") : answer && link(messageUrl(answer), "Open the answer")),
    ],
  };
}

export const entryLook = (entry) => ({ said, asked, silent, reply, action, decision })[entry.kind](entry);
