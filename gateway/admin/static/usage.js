// The models' turns and tokens by day, and for one day by account and by person.
import { api, withQuery } from "./api.js";
import { badge } from "./badge.js";
import { el, emptyState, fill, heading, link, set } from "./dom.js";
import { number, person } from "./format.js";

const cells = (row) => [
  [row.turns, row.tokens_in, row.tokens_out].map((n) => el("td.right", number(n))),
  el("td", row.budget_spent ? badge("budget used up") : row.budget && `${Math.floor((100 * (row.tokens_in + row.tokens_out)) / row.budget)}% of the budget`,
    row.estimated_turns > 0 && el("div.muted", `${number(row.estimated_turns)} of its turns estimated`)),
];

const table = (title, label, rows, name) => el("section", el("div.section-head", el("h2", title)), set(el("div.card.usage", el("table",
  el("thead", el("tr", el("th", label), ["Turns", "Tokens in", "Tokens out"].map((text) => el("th.right", text)), el("th", "Note"))),
  el("tbody", rows.map((row) => el("tr", set(el("th", name(row)), { scope: "row" }), cells(row)))))),
  { tabIndex: 0, role: "region", ariaLabel: title }));

const whose = (row) => [row.sender ? person(row.sender_name, row.sender) : "(erased, or no sender)", el("div.muted", row.account)];

export function usageView({ params }) {
  const content = el("div");
  return {
    title: "Usage",
    nodes: [heading("Usage", "The models' turns and tokens. Where an endpoint reports none, they are estimated."), content],
    async refresh() {
      const { days, day, accounts, people, more_people } = await api(withQuery("usage", { day: params.day }));
      fill(content, days.length === 0 ? emptyState("No model has had a turn", "An openai agent's turns are counted here.") : [
        table("By day", "Day", days, (row) => link(`#/usage?day=${row.day}`, row.day)),
        table(`By account, on ${day}`, "Account", accounts, (row) => row.account),
        table(`By person, on ${day}`, "Person", people, whose),
        more_people > 0 && el("p.muted", `${number(more_people)} more used less. `, el("code", "gateway usage --by person"), " lists them all."),
      ]);
    },
  };
}
