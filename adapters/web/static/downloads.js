// Loads a conversation's files. In a frame no cookie goes with a URL, so they are fetched with a header instead.
import { toast, word } from "./page.js";
import { credentials, isEmbedded, renew } from "./site.js";

// The server gives a type that a browser would run to no file, so such a URL is as safe as the file's own.
async function fetched(url) {
  const response = await fetch(url, { headers: credentials() });
  if (response.status === 401) await renew();
  if (!response.ok) throw new Error(response.statusText);
  return URL.createObjectURL(await response.blob());
}

const nearScreen = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    nearScreen.unobserve(target);
    target.fetchFile();
  }
});

// Gives a picture or a player its file. After a failure it tries again, less and less often, and when the network is back.
export function load(media, url) {
  let failures = 0, timer;
  const again = () => {
    clearTimeout(timer);
    window.removeEventListener("online", again);
    if (media.isConnected) media.fetchFile();
  };
  const failed = () => {
    timer = setTimeout(again, 1000 * 2 ** Math.min(failures++, 8));
    window.addEventListener("online", again);
  };
  media.onerror = () => media.src.startsWith("blob:") || failed();  // a file that came whole will not get better
  media.fetchFile = () => (isEmbedded ? fetched(url).then((src) => (media.src = src), failed) : (media.src = url));
  if (isEmbedded) nearScreen.observe(media);
  else media.fetchFile();
  return media;
}

export function saveOnClick(link) {
  if (!isEmbedded) return link;
  link.onclick = async (event) => {
    event.preventDefault();
    if (link.ariaBusy) return;
    link.ariaBusy = true;
    try {
      const href = await fetched(link.href);
      Object.assign(document.createElement("a"), { href, download: link.download }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60000);
    } catch {
      toast(word("download_failed"), 5000);
    }
    link.ariaBusy = null;
  };
  return link;
}
