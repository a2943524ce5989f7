// What an operator can do to a message, an action, a reply or an account. Each entry is a button's label, with
// false where the command does not apply. `ask` gives the request's body, or null if the operator backs out.
import { ask } from "./dialog.js";
import { el, set, spelledOut } from "./dom.js";
import { who } from "./format.js";
import { messageUrl } from "./route.js";

export const RETRY_WARNING = "Finished actions and replies do not repeat. Whatever the agent did outside run.once may happen twice.";

const confirming = (title, text, confirm, isRisky) => () => ask({ title, body: el("p", text), confirm, isRisky });

// The JSON for what the operator typed.
function resultJson(text, action) {
  try {
    const value = JSON.parse(text || "null");
    // 12.50 and 1234e5 would not come back as they were typed.
    return typeof value === "number" && String(value) !== text && text !== action.result_json ? JSON.stringify(text) : text || "null";
  } catch (error) {
    if (/^[[{"'“‘]/.test(text)) throw new Error(`That is not JSON, so nothing was recorded: ${error.message}`);
    return JSON.stringify(text);
  }
}

function askResult(action) {
  const isCorrection = action.state === "done";
  const input = set(el("input.mono"), { type: "text", value: spelledOut((isCorrection && action.result_json) || ""), autocomplete: "off" });
  return ask({
    title: isCorrection ? `Correct the result of ${action.name}` : `Record that ${action.name} happened`,
    body: [
      el("p", `This is for ${who(action)}${ownKey(action) ? `, with the key ${action.key}` : ""}.`),
      el("label", "What did it return?", input),
      el("p.muted", "The handler gets this from run.once. Write text, such as a receipt's number, or JSON. Leave it empty for None."),
    ],
    confirm: "Record",
    read: () => resultJson(input.value.trim(), action),
  });
}

export const ownKey = (action) => (action.key === action.message_key ? "" : action.key);

export function messageCommands(message, inFull) {
  // A run that goes on is still the one to cancel. Any other command is only for the message as it was shown.
  const command = (name, ask) => ({ path: `messages/${message.id}/${name}?seen=${name === "cancel" ? 0 : message.changes}`, ask });
  const isUnfinished = ["queued", "running", "waiting"].includes(message.state);
  const retry = message.blocked_on.length
    ? { url: messageUrl(message.id, message.blocked_on[0]) }  // a retry would only stop at that action again
    : command("retry", confirming(`Run the message of ${who(message)} again?`, RETRY_WARNING, "Retry"));
  return {
    Retry: ["failed", "interrupted", "stale", "ignored"].includes(message.state) && retry,
    Dismiss: message.needs_person && command("dismiss", isUnfinished &&
      confirming("Dismiss this message?", "It has not run yet, so this cancels it. That cannot be undone.", "Dismiss", true)),
    "Undo dismissal": message.dismissed && command("undismiss"),
    Cancel: inFull && isUnfinished && command("cancel",
      confirming("Cancel this message?", "Its sender is told. An action that is under way still ends.", "Cancel the message", true)),
    "Forget key": inFull && !isUnfinished && message.holds_key && !message.forgotten && command("forget", confirming("Forget this message's key?",
      "If the message is delivered again it runs as new, and its actions can repeat unless they have a business key.", "Forget key", true)),
  };
}

export function effectCommands(effect, inFull) {
  const command = (name, ask) => ({ path: `actions/${effect.id}/${name}?seen=${effect.changes}`, ask });
  const isReply = effect.kind === "reply", isUnknown = effect.state === "unknown";
  const isLost = isReply && (isUnknown || effect.state === "failed");
  return {
    "It arrived": isLost && command("done"),
    "Send again": isLost && command("not-done", isUnknown &&
      confirming("Send this reply again?", `If it did arrive after all, ${who(effect)} will get it twice.`, "Send again", true)),
    "It happened": !isReply && isUnknown && command("done", () => askResult(effect)),
    "It did not happen": !isReply && isUnknown && command("not-done", confirming(`Let ${effect.name} run again?`,
      `If it did happen after all, it will now happen twice for ${who(effect)}.`, "It did not happen", true)),
    "Correct result": inFull && !isReply && effect.state === "done" && command("done", () => askResult(effect)),
    Dismiss: effect.needs_person && command("dismiss"),
    "Undo dismissal": effect.dismissed && command("undismiss"),
    "Remove key": effect.scope !== "message" && effect.state === "done" && command("remove", confirming("Remove this business key?",
      `${effect.name} can then happen again for ${effect.key}.`, "Remove key", true)),
  };
}

export function accountCommands(account) {
  const path = (name) => `accounts/${account.id.split("/").map(encodeURIComponent).join("/")}/${name}`;
  return {
    "Try now": account.waiting_replies > 0 && { path: path("try-now") },
    "Run now": Boolean(account.schedule) && {
      path: path(`run-now?seen=${account.schedule.last?.id ?? 0}`),
      ask: confirming(`Run ${account.id} now?`, "This is an extra tick. The next one still comes at its time.", "Run now"),
    },
  };
}
