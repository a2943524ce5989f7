// Lists of rows that keep themselves up to date.
import { api, withQuery } from "./api.js";
import { $, el, onClick, set } from "./dom.js";
import { Row } from "./row.js";
import { steadily } from "./steady.js";

export class Rows {
  rows = new Map();

  // `place(item)` orders the rows, with the highest first.
  constructor(look, { spec = "ul.rows.card", place = ({ seq, id }) => Number(seq ?? id) } = {}) {
    set(this, { look, place, list: el(spec) });
  }

  // `others` are rows on show that no longer match. They go once nobody can be about to use them.
  show(items, others = []) {
    const mayBeAimedAt = $("dialog[open]") || ($("main .rows:hover") && matchMedia("(hover)").matches);
    const wanted = new Set(items.map((item) => item.id));
    steadily(() => {
      for (const item of [...items, ...others]) {
        if (this.rows.has(item.id)) this.rows.get(item.id).update(item);
        else if (wanted.has(item.id)) this.rows.set(item.id, new Row(item, this.look));
        else continue;
        this.putInPlace(this.rows.get(item.id).node, this.place(item));
      }
      for (const [id, row] of this.rows) {
        if (wanted.has(id) || mayBeAimedAt || row.isInUse) continue;
        row.node.remove();
        this.rows.delete(id);
      }
    });
  }

  putInPlace(node, place) {
    if (node.place === place) return;
    node.place = place;
    this.list.insertBefore(node, [...this.list.children].find((other) => other.place < place) ?? null);
  }
}

const MAX_ROWS = 200;  // that the API reads at once

async function readRows(rows) {
  const ids = rows.map(({ id }) => id), found = [];
  while (ids.length) found.push(...await api("rows", JSON.stringify(ids.splice(0, MAX_ROWS))));
  return found;
}

// Rows that come from the API in pages.
export class Listing extends Rows {
  ids = new Set();
  query = {};
  depth = 1;
  turn = 0;  // an answer to an earlier request is dropped
  more = set(onClick(el("button.more", "Show more"), () => this.older()), { hidden: true });

  // A `live` list is read afresh to its whole depth. `reread` says how a row that has left the list is now.
  constructor(path, look, { live = false, reread = readRows } = {}) {
    super(look);
    set(this, { path, live, reread, nodes: [this.list, this.more] });
  }

  page(before) {
    return api(withQuery(this.path, { ...this.query, before }));
  }

  async take(turn, items, last) {
    const fresh = new Set(items.map((item) => item.id));
    const rest = [...this.rows.values()].map((row) => row.item).filter(({ id }) => !fresh.has(id));
    const others = rest.length ? await this.reread(rest) : [];
    if (turn !== this.turn || !this.list.isConnected) return;
    this.show([...items, ...others.filter((item) => this.isSettled && this.ids.has(item.id))], others);
    this.ids = this.isSettled ? new Set([...this.ids, ...fresh]) : fresh;
    this.last = last;
    this.readAt = (this.isSettled && this.readAt) || Date.now();
    steadily(() => {
      this.more.hidden = !last.before;
      this.onchange?.();
    });
  }

  // A scan is not repeated, and older pages of history stay as they were found.
  get isSettled() {
    return Boolean(this.query.q) || (this.depth > 1 && !this.live);
  }

  async search(query) {
    set(this, { query, depth: 1, ids: new Set(), last: null, readAt: null });
    this.more.hidden = true;
    this.rows.clear();
    this.list.replaceChildren();
    this.onchange?.();
    await this.alone(() => this.page());
  }

  async older() {
    this.depth++;
    await (this.isSettled ? this.alone(() => this.page(this.last.before)) : this.refresh());
  }

  async alone(read) {
    const turn = (this.busy = ++this.turn);
    try {
      const page = await read();
      await this.take(turn, page.rows, page);
    } finally {
      if (this.busy === turn) this.busy = 0;
    }
  }

  async refresh() {
    if (this.busy) return;
    const turn = ++this.turn, items = [];
    let last = this.isSettled && this.last;
    for (let pages = last ? 0 : this.depth; pages && (!last || last.before); pages--) {
      last = await this.page(last?.before);
      items.push(...last.rows);
    }
    await this.take(turn, items, last);
  }
}
