// The desk: who waits for a person, and one conversation with the buttons that take it and give it back.
import { api, NotFound, session } from "./api.js";
import { Composer } from "./composer.js";
import { ask } from "./dialog.js";
import { el, emptyState, fill, heading, link, onClick, set } from "./dom.js";
import { capital, facts, person, timeOf, when } from "./format.js";
import { conversationUrl, hands, waited } from "./handovers.js";
import { Rows } from "./list.js";
import { columns, party } from "./looks.js";
import { markup } from "./markup.js";
import { messageUrl } from "./route.js";
import { Transcript } from "./transcript.js";

const REFRESH_EVERY = 2000;

// Keeps `show` supplied with what `read` gives, for as long as `node` is on the page. A late answer is dropped.
function follow(node, read, show) {
  let timer, asked = 0, shown = 0;

  function offer(answer, turn = ++asked) {
    if (turn < shown || !node.isConnected) return;
    shown = turn;
    show(answer);
  }

  async function refresh() {
    const turn = ++asked;
    clearTimeout(timer);
    try {
      offer(await read(), turn);
    } finally {
      clearTimeout(timer);
      // The console's own, slower refresh reports a failure, and starts this again when the tab comes back.
      timer = setTimeout(() => node.isConnected && !document.hidden && refresh().catch(() => {}), REFRESH_EVERY);
    }
  }
  return { refresh, offer };
}

const holder = (chat) => chat.holder && ["With ", el("bdi", chat.holder)];
const waiting = (chat) => chat.unanswered_since && el("strong.waited", `Has waited ${waited(chat.unanswered_since)}`);

const chatLook = (chat) => ({
  content: columns(hands(chat), party(chat), [chat.channel, chat.group && "in a group", timeOf(chat.since)],
    el("div.title", link(conversationUrl(chat.id), capital(chat.why) || "Open the conversation")),
    facts(waiting(chat), holder(chat))),
});

function listView() {
  const place = (chat) => (chat.unanswered_since ? 1 / Date.parse(chat.unanswered_since) : -Date.parse(chat.since));
  const chats = new Rows(chatLook, { spec: "ul.rows.card.queue", place }), none = el("div");

  function show({ rows }) {
    const left = [...chats.rows.values()].map((row) => row.item).filter(({ id }) => !rows.some((row) => row.id === id));
    chats.show(rows, left.map((chat) => ({ ...chat, state: "bot", holder: "", unanswered_since: null })));
    fill(none, chats.rows.size === 0 && emptyState("Nobody is waiting",
      "A customer who asks for a person shows here. To take a conversation from the bot, open one of its messages."));
  }

  return {
    title: "Conversations",
    nodes: [heading("Conversations", "Customers who wait for a person or are with one, the longest wait first."), chats.list, none],
    refresh: follow(none, () => api("conversations"), show).refresh,
  };
}

const headline = (chat) => [
  el("div.headline", el("h1", person(chat.sender_name, chat.sender || "An unknown sender")), hands(chat)),
  facts(chat.channel, chat.group && "in a group", holder(chat), waiting(chat), chat.deadline && `Back with the bot at ${when(chat.deadline)}`),
];

// Folded, so that a long request does not push the customer's latest words out of view.
const request = (question) => el("details.event.decision.busy",
  el("summary", el("span.label", "Open request"), " ", el("bdi", question.text.split("\n")[0].replaceAll("`", ""))),
  markup(question.markup),
  facts(link(messageUrl(question.record), "Open the message")),
  !session.me.read_only && onClick(el("button", "Withdraw"), () => withdraw(question)));

async function withdraw(question) {
  const body = "The message that made it is cancelled, and the customer is told.";
  if (await ask({ title: "Withdraw this request?", body, confirm: "Withdraw", isRisky: true }) === null) return;
  await api(`messages/${question.record}/cancel`, "");
  document.dispatchEvent(new Event("changed"));
}

function showRequests(node, questions) {
  const drawn = JSON.stringify(questions);
  if (node.drawn !== drawn) fill(set(node, { drawn }), questions.map(request));  // or an open one would close
}

function advice(chat) {
  if (chat.state === "bot" && !chat.has_desk) return ["To take conversations here, give ", el("code", chat.channel), " a ", el("code", "desk"), "."];
  return chat.state === "bot" && !session.me.read_only && "The bot has this conversation. Take it to answer.";
}

function chatView(id) {
  const path = `conversations/${encodeURIComponent(id)}`, mayChange = !session.me.read_only;
  const head = el("div.party"), why = el("p.why.verbatim"), requests = el("div"), note = el("p.note"), missing = el("div");
  const problem = set(el("p.bad"), { role: "alert" }), transcript = new Transcript(requests);
  const composer = new Composer((body) => change("answer", body).then(() => transcript.toEnd()));
  const button = (label, command) => onClick(el("button", label), () => change(command(), ""), (text) => fill(problem, capital(text)));
  // Both are always there, so that neither appears under a finger that was aimed at the other.
  const take = button("Take", () => "take"), giveBack = button("Give back", () => `give-back?seen=${transcript.seen}`);
  const buttons = el("div.buttons", take, giveBack);
  const page = set(el("div.desk", el("div.desk-head", head, mayChange && buttons), why, problem,
    el("div.card.talk", transcript.node, note, mayChange && composer.node)), { hidden: true });

  const { refresh, offer } = follow(page, () => api(path).catch((error) => {
    if (!(error instanceof NotFound)) throw error;
  }), show);

  async function change(command, body) {
    fill(problem);
    try {
      offer(await api(`${path}/${command}`, body));
    } finally {
      document.dispatchEvent(new Event("changed"));
    }
  }

  function show(chat) {
    page.hidden = !chat;
    fill(missing, !chat && emptyState("There is no such conversation", "Its message may have been erased, or be older than the history that the gateway keeps."));
    if (!chat) return;
    const isWithBot = chat.state === "bot";
    fill(head, headline(chat));
    fill(why, chat.why && [el("span.label", "Why"), " ", el("bdi", capital(chat.why))]);
    fill(note, advice(chat));
    buttons.hidden = composer.node.hidden = isWithBot && !chat.has_desk;
    take.ariaDisabled = String(chat.state === "person");
    take.classList.toggle("primary", chat.state !== "person");
    giveBack.ariaDisabled = String(isWithBot);
    composer.show(chat.conversation, !isWithBot);
    transcript.show(chat, () => showRequests(requests, chat.open_questions));
  }

  return { title: "Conversation", nodes: [el("p.back", link("#/conversations", "‹ Conversations")), missing, page], refresh };
}

export const conversationsView = ({ id }) => (id ? chatView(id) : listView());
