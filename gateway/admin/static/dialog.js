// Asks the operator before a change, in a dialog of the page's own.
import { el, set } from "./dom.js";
import { ignoreSecondTap } from "./steady.js";

// Resolves to what `read` returns, or to null if the operator backs out. An error from `read` keeps the dialog open.
export function ask({ title, body, confirm, isRisky = false, read = () => "" }) {
  const problem = set(el("p.bad"), { role: "alert" });
  const back = set(el("button", "Go back"), { type: "button", onclick: () => close() });
  const go = el(isRisky ? "button.danger" : "button.primary", confirm);
  const text = set(el("div.text", body), { id: "dialog-text" });
  const form = el("form", set(el("h2", title), { id: "dialog-title" }), text, problem, el("div.buttons", back, go));
  const dialog = el("dialog", form);
  const close = () => (dialog.close(), ignoreSecondTap());
  dialog.setAttribute("aria-labelledby", "dialog-title");
  dialog.setAttribute("aria-describedby", "dialog-text");
  (form.querySelector("input[type=text]") ?? back).autofocus = true;

  // The double click or the held key that opened the dialog must not also answer it.
  dialog.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest("button")) event.preventDefault(), event.stopPropagation();
  }, true);
  dialog.onkeydown = (event) => void (event.repeat && event.key === "Enter" && event.preventDefault());

  return new Promise((resolve) => {
    let answer = null;
    form.onsubmit = (event) => {
      event.preventDefault();
      try {
        answer = read();
        close();
      } catch (error) {
        problem.textContent = error.message;
      }
    };
    dialog.onclose = () => (dialog.remove(), resolve(answer));
    document.body.append(dialog);
    dialog.showModal();
    ignoreSecondTap();
  });
}
