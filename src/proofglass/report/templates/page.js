"use strict";
// Data reaches the page only as text nodes and attribute values, never as markup.

const PAGE_SIZE = 15;
const SHOW = "Show sensitive content";

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function veil(content) {
  const veiled = element("div", "veiled", content);
  veiled.inert = true;
  const button = element("button", "unveil", SHOW);
  button.setAttribute("aria-expanded", "false");
  return element("div", "veil", veiled, button);
}

function toggleVeil(button) {
  const open = button.parentElement.classList.toggle("open");
  button.previousElementSibling.inert = !open;
  button.setAttribute("aria-expanded", open);
  button.textContent = open ? "Hide" : SHOW;
}

function tableRow({ numeric, blur = [] }, cells) {
  const cell = (text, i) => element("td", numeric[i] ? "number" : String(text).length > 60 ? "long" : "", blur[i] ? veil(text) : text);
  return element("tr", "", ...cells.map(cell));
}

function table(data, rows) {
  const heads = data.columns.map((name, i) => element("th", data.numeric[i] ? "number" : "", name));
  const body = element("tbody", "", ...rows.map((cells) => tableRow(data, cells)));
  return element("table", "", element("thead", "", element("tr", "", ...heads)), body);
}

// Wires a search box and Previous and Next to `draw(matches, page)`, which returns the position to announce.
function browse(root, items, textOf, pageSize, draw) {
  const [search, previous, next, position] = ["input", ".previous", ".next", ".position"].map((selector) =>
    root.querySelector(selector),
  );
  let matches = [];
  let page = 0;
  function go(to) {
    page = to;
    previous.disabled = page === 0;
    next.disabled = (page + 1) * pageSize >= matches.length;
    const place = draw(matches, page);
    position.textContent = matches.length ? `${place} of ${matches.length.toLocaleString("en")}` : "No match";
  }
  function filter() {
    const words = search.value.toLowerCase().split(/\s+/);
    matches = items.filter((item) => {
      const text = textOf(item).toLowerCase();
      return words.every((word) => text.includes(word));
    });
    go(0);
  }
  search.addEventListener("input", filter);
  previous.addEventListener("click", () => go(page - 1));
  next.addEventListener("click", () => go(page + 1));
  filter();
  return { go, filter };
}

function rowOrder(column, numeric, sign) {
  const { compare } = new Intl.Collator("en", { numeric: true });
  if (!numeric) return (a, b) => sign * compare(a[column], b[column]);
  return (a, b) => {
    const [x, y] = [a, b].map((row) => Number(row[column].replace("∞", "Infinity")));
    // Missing values go last in both directions.
    return Number.isNaN(x) - Number.isNaN(y) || sign * (x - y) || 0;
  };
}

function setUpRows(root, data) {
  const view = table(data, []);
  root.querySelector(".scroll").append(view);
  const { filter } = browse(root, data.rows, (row) => row.join("\n"), PAGE_SIZE, (matches, page) => {
    const shown = matches.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE);
    view.tBodies[0].replaceChildren(...shown.map((cells) => tableRow(data, cells)));
    return `${page * PAGE_SIZE + 1}–${page * PAGE_SIZE + shown.length}`;
  });
  const heads = view.querySelectorAll("th");
  heads.forEach((head, column) => {
    head.replaceChildren(element("button", "sort", head.textContent));
    head.addEventListener("click", () => {
      const ascending = head.getAttribute("aria-sort") !== "ascending";
      heads.forEach((other) => other.removeAttribute("aria-sort"));
      head.setAttribute("aria-sort", ascending ? "ascending" : "descending");
      data.rows.sort(rowOrder(column, data.numeric[column], ascending ? 1 : -1));
      filter();
    });
  });
}

function waterfall({ lines, rules, caption }) {
  const levels = [...lines, ...rules].map((line) => line[2]);
  const low = Math.min(...levels);
  const range = Math.max(...levels) - low || 1;
  const percent = (level) => 3 + (94 * (level - low)) / range;
  function mark(className, from, to, ...children) {
    const node = element("span", className, ...children);
    node.style.left = `${percent(Math.min(from, to))}%`;
    if (from !== to) node.style.width = `${Math.abs(percent(to) - percent(from))}%`;
    return node;
  }
  const line = (style, label, marks, figure) =>
    element("div", style, element("span", "name", label), element("span", "track", ...marks),
      element("span", "figure", figure));
  const threshold = ([, , at]) => mark("threshold", at, at);
  const heads = rules.map(([label, figure, at], i) => {
    const flag = mark(percent(at) > 50 ? "flag before" : "flag", at, at, `${label} ${figure}`);
    return line("head", "", [...rules.slice(0, i + 1).map(threshold), flag], "");
  });
  const steps = lines.map(([label, figure, level, style], i) => {
    const from = style === "level" ? level : lines[i - 1][2];
    const shape = style === "level" ? "dot" : level > from ? "bar up" : level < from ? "bar down" : "bar";
    const marks = [...rules.map(threshold), mark(shape, from, level)];
    if (i < lines.length - 1) marks.push(mark("link", level, level));
    return line(style, label, marks, figure);
  });
  const picture = element("div", "waterfall", ...heads, ...steps);
  return element("div", "", picture, element("p", "caption", caption));
}

function caseTable(data) {
  const view = element("div", "scroll", table(data, data.rows));
  view.tabIndex = 0;
  const title = data.title ? [element("h3", "", data.title)] : [];
  return element("div", "", ...title, data.sensitive ? veil(view) : view, element("p", "caption", data.caption));
}

function setUpCases(root, cases) {
  const select = root.querySelector("select");
  let listed;
  const textOf = (item) => [item.label, ...item.sentences].join("\n");
  const { go } = browse(root, cases, textOf, 1, (matches, index) => {
    if (listed !== matches) select.replaceChildren(...matches.map((item) => new Option(item.label)));
    listed = matches;
    select.selectedIndex = index;
    const item = matches[index];
    const parts = [];
    if (item) {
      const sentences = item.sentences.map((sentence) => element("p", "prose", sentence));
      parts.push(element("div", "", element("h4", "", item.label), ...sentences));
      if (item.margin) parts.push(waterfall(item.margin));
      if (item.table) parts.push(caseTable(item.table));
    }
    root.querySelector(".case").replaceChildren(...parts);
    return index + 1;
  });
  select.addEventListener("change", () => go(select.selectedIndex));
}

for (const [selector, setUp] of [[".rows", setUpRows], [".cases", setUpCases]]) {
  for (const root of document.querySelectorAll(selector)) {
    setUp(root, JSON.parse(root.querySelector("script").textContent));
  }
}

document.addEventListener("click", (event) => {
  if (event.target.matches(".unveil")) toggleVeil(event.target);
  if (event.target.matches("nav a")) {
    // In a notebook's frame, following the link would load the notebook's own address.
    event.preventDefault();
    const section = document.querySelector(event.target.getAttribute("href"));
    section.querySelector(":scope > details > summary > h2")?.closest("details").setAttribute("open", "");
    section.tabIndex = -1;
    section.focus({ preventScroll: true });
    section.scrollIntoView();
  }
});

let unfolded = [];
addEventListener("beforeprint", () => {
  unfolded = [...document.querySelectorAll("details:not([open])")];
  unfolded.forEach((details) => (details.open = true));
});
addEventListener("afterprint", () => unfolded.forEach((details) => (details.open = false)));
