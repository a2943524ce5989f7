// Buttons that change many at once. They count first, and then change exactly those that were counted,
// unless they have changed since.
import { api, session, withQuery } from "./api.js";
import { RETRY_WARNING } from "./commands.js";
import { ask } from "./dialog.js";
import { el, onClick, set, status } from "./dom.js";
import { capital, count, number } from "./format.js";
import { steadily } from "./steady.js";

const ON_MESSAGES = {
  retry: ["Retry all…", `Each conversation's messages run in the order of their arrival. ${RETRY_WARNING}`],
  dismiss: ["Dismiss all…", "Their unknown actions and undelivered replies still need a person."],
};
const ON_REPLIES = {
  resend: ["Resend failed…", "A reply that may have arrived is not sent again."],
  dismiss: ["Dismiss all…", "They are not sent, and need nobody any more."],
};

// Resolves to the ids that the operator agrees to, oldest first, or to null.
function confirmCount(verb, counted, warning, { ids, left }) {
  const boxes = left.map((group) => group.on_request && set(el("input"), { type: "checkbox" }));
  const chosen = () => [ids, ...left.map((group, i) => (boxes[i].checked ? group.ids : []))].flat().sort((a, b) => a - b);
  const question = () => `${verb} ${counted(chosen().length)}?`, title = el("span", question());
  const kinds = el("ul.kinds", left.map((group, i) =>
    el("li", el("label", boxes[i], el("span", el("strong", number(group.ids.length)), ` ${group.why}`)))));
  kinds.onchange = () => (title.textContent = question());
  const leftOut = `These are left out${boxes.some(Boolean) ? ", unless you tick them" : ""}:`;
  const read = () => {
    if (!chosen().length) throw new Error("No message is chosen.");
    return chosen();
  };
  return ask({ title, body: [el("p", warning), left.length > 0 && [el("p", leftOut), kinds]], confirm: verb, read });
}

// `filters()` gives the query whose matches are meant. Returns the buttons, and the line that tells the outcome.
export function bulk(filters, { replies = false } = {}) {
  const outcome = status("div.outcome");
  const counted = (n) => (replies ? count(n, "reply", "replies") : count(n, "message"));
  const path = (command, query) => withQuery(`all/${command}`, { ...query, replies });
  const say = (...parts) => steadily(() => outcome.replaceChildren(...el("div", parts).childNodes));

  async function change(command, ids) {
    say("Working…");
    const done = await api(path(command), JSON.stringify(ids)).finally(say);
    say(`${done.outcome} ${done.refused.slice(0, 3).join("; ")} `,
      command === "dismiss" && onClick(el("button", "Undo"), () => change("undismiss", done.ids)));
    document.dispatchEvent(new Event("changed"));
  }

  async function offer(command, warning) {
    const found = await api(path(command, await filters()));
    if (!outcome.isConnected) return;  // the operator has gone to another view
    if (!found.ids.length && !found.left.length) {
      return say(`There are ${counted(0)} to ${command} here. `, outcome.querySelector("button"));  // its Undo stays
    }
    const ids = await confirmCount(capital(command), counted, warning, found);
    if (ids) await change(command, ids.map((id) => `${id}@${found.seen[id]}`));
  }

  const commands = session.me.read_only ? [] : Object.entries(replies ? ON_REPLIES : ON_MESSAGES);
  const buttons = commands.map(([command, [label, warning]]) => onClick(el("button", label), () => offer(command, warning)));
  return { buttons: el("div.buttons.bulk", buttons), outcome };
}
