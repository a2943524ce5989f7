// The message that is being written: its text, which survives a reload, and its files.
import { fileCard, sizeOf } from "./content.js";
import { $, element, iconButton, isTouch, locale, settings, tryStorage, word } from "./page.js";
import { scope } from "./site.js";

const DRAFT = `draft ${scope}`;
const input = $("#text");
let attached = [], isDraftSaved = true, reading = Promise.resolve(), unread = 0;

export const hasUnsaved = () => attached.length > 0 || (!isDraftSaved && input.value !== "");

// Shows what is wrong with the draft, and returns whether it can be sent.
function check(problems = []) {
  const text = input.value.trim(), excess = [...text].length - settings.maxText;
  isDraftSaved = tryStorage(() => sessionStorage.setItem(DRAFT, input.value));
  if (excess > 0) problems.push(word("too_long", { count: excess.toLocaleString(locale) }));
  Object.assign($("#problem"), { textContent: problems.join("\n"), hidden: !problems.length });
  const canSend = excess <= 0 && Boolean(text || attached.length);
  $("form").classList.toggle("ready", canSend);
  if (!CSS.supports("field-sizing", "content")) {
    input.style.height = "auto";
    input.style.height = `${input.scrollHeight}px`;
  }
  return canSend;
}

// A tab that closes leaves its draft to the next that opens without one.
const left = () => JSON.parse(localStorage[DRAFT] ?? "[]");
const leave = (drafts) => (drafts.length ? localStorage.setItem(DRAFT, JSON.stringify(drafts)) : localStorage.removeItem(DRAFT));
function takeDraft() {
  const text = sessionStorage[DRAFT] || left().at(-1) || "", typed = input.value;  // while the scripts loaded
  if (!typed.includes(text)) input.value = [text, typed].filter(Boolean).join("\n");
  leave(left().filter((other) => other !== text));
}
tryStorage(takeDraft);
window.onpageshow = (event) => event.persisted && tryStorage(takeDraft);
window.onpagehide = () => input.value && tryStorage(() => leave([...left(), input.value]));
input.oninput = () => check();
check();

// The page's policy allows no blob: URLs.
function thumbnail(data, type) {
  const image = element("img", { alt: "" }), reader = new FileReader();
  reader.onload = () => (image.src = reader.result);
  reader.readAsDataURL(new Blob([data], { type }));
  return image;
}

// Returns why the file was not attached, if it was not. It is read now, since it may be changed or deleted later.
async function attachOne(picked) {
  const name = [...picked.name.replace(/[/\\"\0-\x1f\x7f\p{Surrogate}]/gu, "_")].slice(-200).join("") || "file";
  if (attached.length >= settings.maxFiles) return word("too_many_files", { name, count: settings.maxFiles });
  if (attached.reduce((sum, { size }) => sum + size, picked.size) > settings.maxUpload) {
    return word("too_large", { name, size: sizeOf(settings.maxUpload) });
  }
  const data = await picked.arrayBuffer().catch(() => null);
  if (!data?.byteLength) return word("unreadable", { name });
  const file = { name, size: data.byteLength, data };
  const card = fileCard(file, /^image\/(png|jpeg|gif|webp|bmp)$/.test(picked.type) ? thumbnail(data, picked.type) : undefined);
  const item = element("li", {}, card, iconButton("close", word("detach", { name }), () => {
    attached = attached.filter((other) => other !== file);
    item.remove();
    check();
    input.focus();
  }));
  attached.push(file);
  $("#attached").append(item);
  return "";
}

function attach([...files]) {
  unread++;
  reading = reading.then(async () => {
    const problems = [];
    for (const file of files) problems.push(await attachOne(file));
    unread--;
    check(problems.filter(Boolean).slice(0, settings.maxFiles));
    input.focus();
  });
}

if (settings.maxUpload) {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  $("#attach").onclick = () => $("#picker").click();
  $("#picker").onchange = ({ target }) => {
    attach(target.files);
    target.value = "";
  };
  document.onpaste = (event) => {
    const { files, types } = event.clipboardData;
    // Text that is copied from an office program comes with a picture of itself.
    if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    attach(files);
  };
  document.ondragover = (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    $("#drop").hidden = false;
  };
  $("#drop").ondragleave = () => ($("#drop").hidden = true);
  document.ondrop = (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    $("#drop").hidden = true;
    attach(event.dataTransfer.files);
  };
}

export function onSend(say) {
  $("form").onsubmit = async (event) => {
    event.preventDefault();
    if (unread) {
      await reading;
      if (!$("#problem").hidden) return;  // a file was refused, so this is not the message that was meant
    }
    const isTwice = event.submitter?.id === "twice";
    if (isTwice && !input.value.trim() && !attached.length) input.value = word("sample");
    if (!check()) return;
    say({ text: input.value.trim(), copies: isTwice ? 2 : 1 }, attached);
    [input.value, attached] = ["", []];
    $("#attached").replaceChildren();
    check();
    input.focus();
  };
}

input.onkeydown = (event) => {
  // Safari ends a composition before the Enter that confirms it, and marks that Enter only by its keyCode.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
  if (isTouch() && !event.ctrlKey && !event.metaKey) return;  // a phone has no Shift+Enter for a second line
  event.preventDefault();
  $("form").requestSubmit();
};
