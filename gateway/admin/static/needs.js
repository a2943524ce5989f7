// The first tab: all that the gateway cannot settle by itself.
import { accountLook, isStuck } from "./accounts.js";
import { bulk } from "./bulk.js";
import { el, emptyState, fill, heading, set } from "./dom.js";
import { count, localised } from "./format.js";
import { Listing, Rows } from "./list.js";
import { effectLook, messageLook } from "./looks.js";
import { steadily } from "./steady.js";

const needy = () => ({ needs_person: true });

// A message that waits for an unknown action is counted with that action.
export const countNeeds = ({ summary, behind_actions, channels }) =>
  Math.max(0, summary.messages_needing_person + summary.actions_needing_person - behind_actions) + channels.filter(isStuck).length;

function section(id, title, about, nodes, { buttons, outcome } = {}) {
  const head = el("div.section-head", el("div", el("h2", title), el("p.muted", about)), buttons);
  return set(el("section", head, outcome, nodes), { id, hidden: true });
}

export function needsView() {
  const stuck = new Rows(accountLook, { place: () => 0 });
  const actions = new Listing("needs/actions", effectLook, { live: true });
  const replies = new Listing("needs/replies", effectLook, { live: true });
  const messages = new Listing("needs/messages", messageLook, { live: true });
  const rewound = el("p.banner"), behind = el("p.note");
  const allClear = set(emptyState("Nothing needs you", "Failed messages, unknown actions and undelivered replies will show here."), { hidden: true });
  const sections = [
    section("stuck", "Stuck accounts", "The gateway keeps trying. Mend the cause, and what waits goes on.", stuck.list),
    section("actions", "Actions that may have happened", "Look in the other system, then say what you found.", actions.nodes),
    section("replies", "Replies that may not have arrived", "The platform refused them, or its answer was lost.",
      replies.nodes, bulk(needy, { replies: true })),
    section("troubled", "Messages that did not finish", "Mend the cause and retry, or dismiss.", [messages.nodes, behind], bulk(needy)),
  ];
  return {
    title: "Needs a person",
    nodes: [heading("Needs a person", "What the gateway cannot settle by itself."), rewound, sections, allClear],
    async refresh(reading) {
      const [overview] = await Promise.all([reading, actions.refresh(), replies.refresh(), messages.refresh()]);
      stuck.show(overview.channels.filter(isStuck), overview.channels);
      const waiting = overview.behind_actions;
      steadily(() => {
        fill(rewound, localised(overview.rewound));
        fill(behind, waiting > 0 && `${count(waiting, "message has", "messages have")} stopped at the actions listed above. Resolve those first.`);
        for (const node of sections) node.hidden = !node.querySelector(".row, .outcome:not(:empty), .note:not(:empty)");
        allClear.hidden = countNeeds(overview) > 0;
      });
    },
  };
}
