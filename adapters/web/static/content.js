// What goes in and under a bubble: a reply's HTML, files, the time, and Copy buttons.
import { load, saveOnClick } from "./downloads.js";
import { element, icon, iconButton, locale, toast, word } from "./page.js";

const PICTURE_BOX = { width: 360, height: 320 };  // a picture is scaled down to fit this

// The clipboard API is missing on plain http, and can be denied. The older command works there.
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    const focused = document.activeElement;
    const holder = element("textarea", { value: text, readOnly: true, className: "offscreen" });
    document.body.append(holder);
    holder.select();
    const isCopied = document.execCommand("copy");
    holder.remove();
    focused?.focus({ preventScroll: true });
    return isCopied;
  }
}

export function copyButton(label, text) {
  const button = iconButton("copy", label, async () => {
    const isCopied = await copy(text);
    toast(word(isCopied ? "copied" : "copy_failed"), isCopied ? 2000 : 5000);
    button.replaceChildren(icon(isCopied ? "done" : "copy"));
    setTimeout(() => button.replaceChildren(icon("copy")), 2000);
  });
  return button;
}

function wrap(inner, frame) {
  inner.replaceWith(frame);
  frame.append(inner);
}

export function setHtml(box, html) {
  box.innerHTML = html;  // rendered by the server, with HTML escaped
  for (const link of box.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
  for (const table of box.querySelectorAll("table")) wrap(table, element("div", { className: "sideways", tabIndex: 0 }));
  for (const list of box.querySelectorAll("ol")) {  // room for its widest number
    const highest = [...list.children].reduce((most, item) => Math.max(most, item.value), list.start) + list.children.length;
    list.style.paddingInlineStart = `${String(highest).length + 1.6}ch`;
  }
  for (const code of box.querySelectorAll("pre > code")) {
    const language = element("span", {}, code.className.replace("language-", ""));
    const bar = element("div", {}, language, copyButton(word("copy_code"), code.textContent.replace(/\n$/, "")));
    code.parentNode.tabIndex = 0;
    wrap(code.parentNode, element("div", { className: code.className ? "code" : "code unnamed" }, bar));
  }
}

export function timeOf(seconds) {
  const date = new Date(seconds * 1000), now = new Date();
  const day = date.toDateString() === now.toDateString() ? {} : { month: "short", day: "numeric" };
  const year = date.getFullYear() === now.getFullYear() ? {} : { year: "numeric" };
  const text = format({ ...year, ...day, hour: "numeric", minute: "2-digit" }, date);
  return element("time", { dateTime: date.toISOString(), title: format({ dateStyle: "full", timeStyle: "short" }, date) }, text);
}

const formats = {};  // making one costs far more than using it
const format = (options, date) => (formats[JSON.stringify(options)] ??= new Intl.DateTimeFormat(locale, options)).format(date);

export const sizeOf = (bytes) => (bytes < 999e3 ? `${Math.ceil(bytes / 1e3)} kB` : `${Number((bytes / 1e6).toFixed(1))} MB`);

// A download link if the file has a `url`. `badge` stands in place of the icon.
export function fileCard({ name: given, size, url }, badge = icon("file")) {
  const name = given.replace(/\p{Bidi_Control}/gu, "_");  // these marks can make "fdp.html" read as "lmth.pdf"
  const type = /.\.(\w{1,5})$/.exec(name)?.[1].toUpperCase();
  const label = element("span", { className: "label" },
    element("bdi", { title: name }, name), element("span", {}, [type, sizeOf(size)].filter(Boolean).join(" · ")));
  const parts = [element("span", { className: "badge" }, badge), label];
  if (!url) return element("span", { className: "card" }, ...parts);
  return saveOnClick(element("a", { className: "card", href: url, download: name }, ...parts, icon("download")));
}

// Its room is taken before it loads, so that nothing below it moves.
function picture(file) {
  const { name, url, width, height } = file, image = load(element("img", { loading: "lazy", alt: name }), url);
  const link = element("a", { className: "picture", href: url, download: name, title: `${name} (${sizeOf(file.size)})` }, image);
  const scale = Math.min(1, PICTURE_BOX.width / width, PICTURE_BOX.height / height);
  link.style.width = `${width ? width * scale : PICTURE_BOX.width}px`;
  image.style.aspectRatio = width ? `${width} / ${height}` : "3 / 2";
  return saveOnClick(link);
}

export function fileView(file) {
  if (file.kind === "image") return picture(file);
  const player = ["audio", "video"].includes(file.kind)
    && load(element(file.kind, { controls: true, preload: "metadata", playsInline: true, ariaLabel: file.name }), file.url);
  return element("div", { className: "file" }, player, fileCard(file));
}
