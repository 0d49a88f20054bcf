// One case at a time. The page's address names the case that a reader chose, and that case then prints alone.

const LISTED = 200;
const DIGITS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-";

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
  const title = data.title ? [element("h4", "", data.title)] : [];
  return element("div", "", ...title, data.sensitive ? veil(view) : view, element("p", "caption", data.caption));
}

const prose = (sentence) => element("p", "prose", sentence);
const figure = (number) => String(Math.abs(number) < 100 ? Number(number.toPrecision(4)) : Number(number.toFixed(2)));

// A source of cases has `count`, and for each index its `id`, `name`, `label`, searchable `text` and `parts`.
function fewCases(cases) {
  const name = (i) => cases[i].label.replace(/: [^:]*$/, "");
  return {
    count: cases.length,
    name,
    id: (i) => name(i).replace(/^(Row|Case) /, ""),
    label: (i) => cases[i].label,
    text: (i) => [cases[i].label, ...cases[i].sentences].join("\n"),
    parts(i) {
      const { label, sentences, margin, table } = cases[i];
      const words = element("div", "", element("h3", "", label), ...sentences.map(prose));
      return [words, margin && waterfall(margin), table && caseTable(table)];
    },
  };
}

// Returns the function from an index to its cell, for a column as casebook.py writes it.
function reader({ texts, digits, width, least, scaled, power, codes, pool, joined, count, lengths, items }) {
  if (texts) return (i) => texts[i];
  if (digits !== undefined) {
    return (i) => {
      let number = 0;
      for (let k = 0; k < width; k++) number = 64 * number + DIGITS.indexOf(digits[i * width + k]);
      return least + number;
    };
  }
  const inner = reader(scaled ?? pool ?? joined ?? items);
  if (scaled) return (i) => inner(i) * 10 ** power;
  if (joined) return (i) => inner(i).join(", ");
  const outer = reader(codes ?? lengths);
  if (codes) return (i) => inner(outer(i));
  const starts = new Uint32Array(count);
  for (let i = 1; i < count; i++) starts[i] = starts[i - 1] + outer(i - 1);
  return (i) => Array.from({ length: outer(i) }, (_, k) => inner(starts[i] + k));
}

function scaleLine({ low, high, cut_off: cutOff, cut_off_text: cutOffText, ends, sides }, level, text) {
  function mark(className, at, ...children) {
    const share = (at - low) / (high - low || 1);
    const node = element("span", `${className}${share > 0.5 ? " before" : ""}`, ...children);
    node.style.left = `${100 * share}%`;
    return node;
  }
  const zone = element("span", "zone");
  zone.style.left = mark("", cutOff).style.left;
  return element("div", "scale",
    element("div", "track", mark("flag", level, element("strong", "", `This case: ${text}`))),
    element("div", "track line", zone, mark("threshold", cutOff), mark("dot", level)),
    element("div", "track", mark("flag", cutOff, `Cut-off: ${cutOffText}`)),
    element("div", "ends", element("span", "", `${ends[0]}, ${sides[0]}`), element("span", "", `${sides[1]}, ${ends[1]}`)));
}

function caseWaterfall({ ends, rules, caption }, { start, shares, features, values, main }) {
  let level = start;
  const steps = shares.map((share, k) => {
    level += share;
    const label = values[k] ? `${features[k]} = ${values[k]}` : features[k];
    return [label, (share > 0 ? "+" : "") + figure(share), level, k < main ? "strong" : ""];
  });
  const lines = [[ends[0], figure(start), start, "level"], ...steps, [ends[1], figure(level), level, "level"]];
  return waterfall({ lines, rules, caption });
}

function manyCases({ count, columns, scale, waterfall: fall, adviceTitle }) {
  const read = Object.fromEntries(Object.entries(columns).map(([name, column]) => [name, reader(column)]));
  const id = (i) => String((read.id ?? read.row)(i));
  const name = (i) => `${read.id ? "Case" : "Row"} ${id(i)}`;
  const label = (i) => `${name(i)}: ${read.outcome(i)}`;
  const titled = (title, ...content) => element("div", "", element("h4", "", title), ...content);
  return {
    count, id, name, label,
    row: read.row,
    text: (i) => [read.outcome(i), ...(read.features?.(i).slice(0, read.main(i)) ?? [])].join("\n"),
    parts(i) {
      const own = Object.fromEntries(Object.entries(read).map(([column, cell]) => [column, cell(i)]));
      const { says, advice = [], evidence = [], features = [], values, typical, main, shares } = own;
      const reasons = features.slice(0, main).map((feature, k) =>
        element("li", "", element("strong", "", feature), values[k] && `: ${values[k]}`,
          element("span", "caption", typical?.[k] && typical[k] !== values[k] ? ` (typical: ${typical[k]})` : "")));
      const proof = [...evidence.map(prose), ...(fall && shares?.length ? [caseWaterfall(fall, own)] : [])];
      return [
        element("div", "", element("h3", "", label(i)), ...says.map(prose)),
        scale && own.level_text && scaleLine(scale, own.level, own.level_text),
        reasons.length && titled("Main reasons", element("ol", "reasons", ...reasons)),
        advice.length && titled(adviceTitle, ...advice.map(prose)),
        proof.length && element("details", "evidence", element("summary", "", "Evidence"), ...proof),
      ];
    },
  };
}

// An id finds its own case and no other. Only a query that is nobody's id is looked for as words.
function findCases(source, all, query) {
  if (!query) return all;
  const lower = query.toLowerCase();
  const [, row] = query.match(/^row (\d+)$/i) ?? [];
  const fits = havingWords(query);
  const tests = [
    (i) => source.id(i) === query,
    (i) => source.name(i) === query,
    (i) => [source.id(i), source.name(i)].some((text) => text.toLowerCase() === lower),
    (i) => (row ? source.row?.(i) === Number(row) : !/^(case )?\d+$/.test(lower) && fits(source.text(i))),
  ];
  for (const test of tests) {
    const found = all.filter(test);
    if (found.length) return found;
  }
  return [];
}

function setAddress(hash) {
  // A notebook's frame has no address of its own.
  if (location.protocol !== "about:") history.replaceState(null, "", hash || location.pathname + location.search);
}

function setUpCases(root, source) {
  const [search, select, view] = ["input", "select", ".case"].map((selector) => root.querySelector(selector));
  const all = Array.from({ length: source.count }, (_, i) => i);
  const namesakes = (id) => all.filter((i) => source.id(i) === id);
  let shown;
  const { go, filter } = browse(root, (query) => findCases(source, all, query), 1, (matches, index) => {
    const first = Math.max(0, index - LISTED / 2);
    select.replaceChildren(...matches.slice(first, first + LISTED).map((i, k) => new Option(source.label(i), first + k)));
    select.value = index;
    shown = matches[index];
    const opened = [...view.querySelectorAll("details")].map((details) => details.open);
    const parts = shown === undefined ? [prose("No case on this page matches. An id must be given whole.")] : source.parts(shown);
    view.replaceChildren(...parts.filter(Boolean));
    view.querySelectorAll("details").forEach((details, k) => (details.open = Boolean(opened[k])));
    return (index + 1).toLocaleString("en");
  });
  function choose(isChosen) {
    document.querySelector(".chosen")?.classList.remove("chosen");
    if (!isChosen || shown === undefined) return setAddress("");
    root.classList.add("chosen");
    const place = namesakes(source.id(shown)).indexOf(shown);
    setAddress(`#case=${encodeURIComponent(source.id(shown))}${place ? `&n=${place + 1}` : ""}`);
  }
  function follow() {
    const address = new URLSearchParams(location.hash.slice(1));
    if (!address.has("case")) return;
    search.value = address.get("case");
    filter();
    const place = Number(address.get("n") ?? 1) - 1;
    if (place > 0 && place < namesakes(search.value).length) go(place);
    root.classList.toggle("chosen", shown !== undefined);
    root.closest("details")?.setAttribute("open", "");
    root.scrollIntoView();
  }
  select.addEventListener("change", () => {
    go(Number(select.value));
    choose(true);
  });
  search.addEventListener("input", () => choose(search.value.trim()));
  root.querySelector(".steps").addEventListener("click", () => choose(true));
  for (const [button, isAlone] of [[".print-case", true], [".print-all", false]]) {
    root.querySelector(button).addEventListener("click", () => {
      choose(isAlone);
      print();
    });
  }
  allVeils.addEventListener("change", () => go(Number(select.value)));
  addEventListener("hashchange", follow);
  follow();
}

for (const root of document.querySelectorAll(".cases")) {
  const data = JSON.parse(root.querySelector("script").textContent);
  setUpCases(root, Array.isArray(data) ? fewCases(data) : data.exchanges ? questionCases(data) : manyCases(data));
}
