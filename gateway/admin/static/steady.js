// Keeps what is under the pointer where it is while the page changes around it.
import { $ } from "./dom.js";

const top = (node) => Math.round(node.getBoundingClientRect().top);

const SECOND_TAP = { within: 900, radius: 32 };  // milliseconds, and pixels
let lastTap = null, ignored = null;

// For when a dialog opens or closes: a second tap on the same spot would hit something that nobody aimed at.
export function ignoreSecondTap() {
  ignored = lastTap && { ...lastTap, until: performance.now() + SECOND_TAP.within };
}

addEventListener("click", (event) => {
  const { clientX: x, clientY: y, detail, timeStamp } = event;
  lastTap = detail ? { x, y } : null;  // a key's click has no place
  if (!(lastTap && ignored && timeStamp < ignored.until && Math.hypot(x - ignored.x, y - ignored.y) < SECOND_TAP.radius)) return;
  event.preventDefault();
  event.stopPropagation();
}, true);

// The space that `keepAt` has added above and below the view.
export const room = () => [$("main").style.paddingTop, document.body.style.minHeight];

export function resetRoom(to = ["", ""]) {
  [$("main").style.paddingTop, document.body.style.minHeight] = to;
}

function keepAt(anchor, wanted) {
  const main = $("main"), distance = top(anchor) - wanted;
  if (distance > 0) document.body.style.minHeight = `${scrollY + distance + innerHeight}px`;  // room to scroll into
  scrollBy(0, distance);
  const short = wanted - top(anchor);  // the page could not scroll back that far
  if (short > 0) main.style.paddingTop = `${short + parseFloat(getComputedStyle(main).paddingTop)}px`;
}

// A finger gives no warning, so each group of buttons remembers when it last moved.
export function steadily(change) {
  const main = $("main"), groups = () => main.querySelectorAll(".row .buttons");
  const pointedAt = main.querySelector("button:hover") ?? main.querySelector(".row:hover .buttons:not(:empty)");
  const anchor = matchMedia("(hover)").matches && pointedAt;  // on a touch screen, :hover is only the last tap
  const before = new Map([...groups(), anchor].filter(Boolean).map((node) => [node, top(node)]));
  change();
  main.style.paddingTop = "";
  if (anchor?.offsetParent) keepAt(anchor, before.get(anchor));
  for (const node of groups()) {
    if (!(Math.abs(top(node) - before.get(node)) <= 2)) node.movedAt = performance.now();  // a new one too
  }
}
