"use strict";
// Data reaches the page only as text nodes and attribute values, never as markup.

const PAGE_SIZE = 15;
const PAPER_WIDTH = 660;
const SHOW = "Show sensitive content";

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

const allVeils = document.querySelector(".unveil-all input");
const isUnveiled = () => allVeils.checked;

function veil(content) {
  const node = element("div", "veil", element("div", "veiled", content), element("button", "unveil"));
  setVeil(node, isUnveiled());
  return node;
}

function setVeil(node, open) {
  const [veiled, button] = node.children;
  node.classList.toggle("open", open);
  veiled.inert = !open;
  button.setAttribute("aria-expanded", open);
  button.textContent = open ? "Hide" : SHOW;
}

allVeils.addEventListener("change", () => document.querySelectorAll(".veil").forEach((node) => setVeil(node, isUnveiled())));

function tableRow({ numeric, blur = [] }, cells) {
  const style = (text) => (text.length > 60 ? "long" : /^\S{1,24}$/.test(text) ? "word" : "");
  const cell = (text, i) => element("td", numeric[i] ? "number" : style(text), blur[i] ? veil(text) : text);
  return element("tr", "", ...cells.map(cell));
}

function table(data, rows) {
  const heads = data.columns.map((name, i) => element("th", data.numeric[i] ? "number" : "", name));
  const body = element("tbody", "", ...rows.map((cells) => tableRow(data, cells)));
  return element("table", "", element("thead", "", element("tr", "", ...heads)), body);
}

// Returns a test of whether a text has every word of the query. A word with a digit must stand whole: 17 is not in 347.
function havingWords(query) {
  const tests = query.split(/\s+/).map((word) => {
    const literal = word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
    return new RegExp(/\d/.test(word) ? `(?<![\\w.])${literal}(?!\\w|\\.\\d)` : literal, "i");
  });
  return (text) => tests.every((test) => test.test(text));
}

// Wires a search box and Previous and Next to `draw(matches, page)`, which returns the position to announce.
function browse(root, find, pageSize, draw) {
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
    matches = find(search.value.trim());
    go(0);
  }
  search.addEventListener("input", filter);
  previous.addEventListener("click", () => go(page - 1));
  next.addEventListener("click", () => go(page + 1));
  filter();
  return { go, filter };
}

function findRows({ columns, rows }, query) {
  if (!query) return rows;
  const [, row] = query.match(/^row (\d+)$/i) ?? [];
  const key = columns.indexOf(row || !columns.includes("id") ? "row" : "id");
  const named = rows.filter((cells) => cells[key] === (row ?? query));
  const fits = havingWords(query);
  return named.length ? named : rows.filter((cells) => fits(cells.join("\n")));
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
  const { filter } = browse(root, (query) => findRows(data, query), PAGE_SIZE, (matches, page) => {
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

for (const root of document.querySelectorAll(".rows")) {
  setUpRows(root, JSON.parse(root.querySelector("script").textContent));
}

document.addEventListener("click", (event) => {
  if (event.target.matches(".unveil")) setVeil(event.target.parentElement, event.target.previousElementSibling.inert);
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

// On paper a table cannot scroll, so one that is too wide shrinks. Its words and numbers stay whole.
function fitToPaper(view) {
  view.classList.add("narrowest");
  view.style.setProperty("--fit", Math.min(1, PAPER_WIDTH / view.offsetWidth));
  view.classList.remove("narrowest");
}

let unfolded = [];
addEventListener("beforeprint", () => {
  unfolded = [...document.querySelectorAll("details:not([open], .evidence)")];
  unfolded.forEach((details) => (details.open = true));
  document.querySelectorAll("table").forEach(fitToPaper);
});
addEventListener("afterprint", () => unfolded.forEach((details) => (details.open = false)));
