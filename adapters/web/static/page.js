// What every script uses: the page's settings, its words, and ways to make elements.
export const settings = JSON.parse(document.documentElement.dataset.settings);

// The page's language, with the browser's region if they agree, so that times are written as the visitor is used to.
const { lang } = document.documentElement;
export const locale = navigator.languages.find((name) => /^\w\w(-[A-Z]{2})?$/.test(name) && name.startsWith(lang.slice(0, 2))) ?? lang;

export const word = (name, values = {}) => settings.words[name]?.replace(/\{(\w+)\}/g, (_, field) => values[field]);
export const $ = (selector) => document.querySelector(selector);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `#i-${name}`);
  svg.setAttribute("aria-hidden", "true");
  svg.append(use);
  return svg;
}

export const iconButton = (name, label, onclick) =>
  element("button", { type: "button", className: `icon ${name}`, title: label, ariaLabel: label, onclick }, icon(name));

export const isTouch = () => matchMedia("(pointer: coarse)").matches;

let toastTimer;
export function toast(text, milliseconds) {
  $("#toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").textContent = ""), milliseconds);
}

export function tryStorage(work) {
  try {
    return work() ?? true;
  } catch {
    return false;
  }
}
