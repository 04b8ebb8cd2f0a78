// Shows a log of any length by drawing only the rows in sight, and fetching a window around them.
import { showOffline } from "./live.js";

const ROW_PX = 20;
const TALLEST_PX = 8_000_000; // browsers cap an element's height, so longer logs scroll in proportion
const WINDOW = 400;
const PAUSE_MS = 700;

export class LogView {
  constructor(section) {
    const part = (name) => section.querySelector(`#log-${name}`);
    this.url = section.dataset.lines;
    [this.view, this.height, this.rows, this.count] = ["view", "height", "rows", "count"].map(part);
    [this.host, this.search, this.fold, this.download] = ["host", "search", "fold", "download"].map(part);
    this.window = { start: 0, rows: [], total: 0 };
    this.asked = 0;
    this.view.classList.add("virtual");
    this.view.addEventListener("scroll", () => this.scrolled());
    // In a very long log a pixel is more than a row, so keys and the wheel move by rows themselves.
    // Home and End do too: the browser animates them, which would race with a reply or another key.
    this.view.addEventListener("keydown", (event) => {
      const page = this.inSight - 1;
      const rows = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity };
      this.move(event, rows[event.key]);
    });
    this.view.addEventListener("wheel", (event) => {
      if (this.window.total * ROW_PX > TALLEST_PX) this.move(event, Math.round(event.deltaY / ROW_PX));
    });
    this.host?.addEventListener("change", () => this.open());
    this.fold.addEventListener("change", () => this.open());
    this.search.addEventListener("input", () => {
      clearTimeout(this.typing);
      this.typing = setTimeout(() => this.open(), 200);
    });
    this.rows.addEventListener("click", (event) => {
      if (!event.target.matches(".number")) return;
      this.search.value = "";
      this.open(Number(event.target.textContent));
    });
    this.open(Number(new URLSearchParams(location.search).get("line")) || null);
    this.follow();
  }

  get inSight() {
    return Math.floor((this.view.clientHeight - 16) / ROW_PX);
  }

  get scrollRange() {
    return this.view.scrollHeight - this.view.clientHeight;
  }

  get lastFirst() {
    return Math.max(this.window.total - this.inSight, 0);
  }

  get first() {
    if (this.chosen?.at === this.view.scrollTop) return Math.min(this.chosen.row, this.lastFirst);
    return this.scrollRange > 0 ? Math.round((this.view.scrollTop / this.scrollRange) * this.lastFirst) : 0;
  }

  /** At a line, or else at the end, where it stays as the log grows. */
  async open(line = null) {
    this.marked = line;
    this.atEnd = !line;
    this.chosen = null;
    if (this.host) this.download.search = `?host=${this.host.value}`;
    if (!(await this.load(line ? { line } : {})) || !line) return;
    this.goTo(this.window.found - Math.floor(this.inSight / 2));
  }

  move(event, rows) {
    if (!rows) return;
    event.preventDefault();
    this.goTo(this.first + rows);
  }

  goTo(wanted) {
    const row = Math.max(Math.min(wanted, this.lastFirst), 0);
    this.view.scrollTop = this.lastFirst ? (row / this.lastFirst) * this.scrollRange : 0;
    this.chosen = { row, at: this.view.scrollTop };
    this.scrolled();
  }

  async follow() {
    while (!this.window.ended) {
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
      if (!document.hidden && !this.loading) await this.load(this.atEnd ? {} : { start: this.window.start });
    }
  }

  async load(place) {
    const turn = ++this.asked;
    const query = { count: WINDOW, q: this.search.value, host: this.host?.value ?? "", ...place };
    if (!this.fold.checked) query.bars = "all";
    this.loading = true;
    const reply = await fetch(`${this.url}?${new URLSearchParams(query)}`)
      .then((response) => response.json())
      .catch(() => null);
    if (turn !== this.asked) return false;
    this.loading = false;
    showOffline(!reply);
    if (!reply) {
      setTimeout(() => turn === this.asked && this.load(place), PAUSE_MS);
      return false;
    }
    this.window = reply;
    this.height.style.height = `${Math.min(reply.total * ROW_PX, TALLEST_PX)}px`;
    const lines = `${reply.lines.toLocaleString()} line${reply.lines === 1 ? "" : "s"}`;
    this.count.textContent = query.q.trim() ? `${reply.total.toLocaleString()} of ${lines}` : lines;
    if (this.atEnd) [this.chosen, this.view.scrollTop] = [null, this.scrollRange];
    if (!("line" in place)) this.scrolled();
    return true;
  }

  scrolled() {
    const { start, rows, total } = this.window;
    const { first, inSight } = this;
    this.atEnd = first === this.lastFirst && !(this.marked && !this.scrollRange);
    const margin = WINDOW / 8;
    const covered = start <= Math.max(first - margin, 0) && start + rows.length >= Math.min(first + inSight + margin, total);
    if (!covered && !this.loading) this.load({ start: Math.max(first - Math.floor((WINDOW - inSight) / 2), 0) });
    this.draw();
  }

  draw() {
    const { start, rows, total, ended } = this.window;
    const shown = this.first < start ? [] : rows.slice(this.first - start, this.first - start + this.inSight);
    const key = JSON.stringify([shown, this.marked, total > 0, ended, this.search.value]);
    if (key === this.drawn || (total && !shown.length)) return; // so that a selection survives
    this.drawn = key;
    const nothing = this.search.value ? "No line matches." : ended ? "The job printed nothing." : "Nothing yet.";
    this.rows.replaceChildren(...(total ? shown.map((row) => this.row(row)) : [span(nothing, "lone dim")]));
  }

  row([number, at, pieces]) {
    const row = document.createElement("div");
    row.className = number === this.marked ? "row marked" : "row";
    const label = document.createElement(this.search.value ? "button" : "span");
    Object.assign(label, { textContent: number, className: "number", title: new Date(at).toLocaleTimeString() });
    row.append(label, ...pieces.map(([text, kind]) => span(text, kind)));
    return row;
  }
}

function span(textContent, className) {
  return Object.assign(document.createElement("span"), { textContent, className });
}
