"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const AT_ONCE = 20;
let listed = data.cards;

// Text from the corpus only ever becomes a text node.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const tokenAt = (row, position) => data.tokens[data.rows[row][position]];
const short = (number) => String(Number(number.toPrecision(2)));

function contexts(windows, sign) {
  return element("ul", { className: "corpus", title: "Click to show" }, ...windows.map(([row, first, shares]) => {
    const peak = Math.max(...shares.map((share) => sign * share));
    return element("li", {}, ...shares.map((share, offset) => {
      const text = tokenAt(row, first + offset);
      if (share > -12 && share < 5) return text;
      const mark = element("mark", { title: `${share}% of the strongest` }, text);
      mark.classList.toggle("negative", share < 0);
      mark.classList.toggle("peak", sign * share === peak);
      mark.style.setProperty("--share", Math.abs(share));
      return mark;
    }));
  }));
}

function histogram({ firstBin, counts }) {
  const [steps, lowest] = data.bins;
  const outerEdge = (bin) => bin < steps ? -(2 ** (lowest + (steps - bin) / 2)) : 2 ** (lowest + (bin - steps + 1) / 2);
  const tallest = Math.log1p(Math.max(...counts));
  const bars = counts.map((count, offset) => {
    const bin = firstBin + offset;
    const bar = element("i", { className: bin < steps ? "negative" : "", title: `${count} tokens, out to ${short(outerEdge(bin))}` });
    bar.style.height = `${100 * Math.log1p(count) / tallest}%`;
    return bar;
  });
  const ends = [firstBin, firstBin + counts.length - 1].map((bin) => short(outerEdge(bin)));
  return [
    element("h3", {}, "Activations (both axes logarithmic)"),
    element("div", { className: "histogram", role: "img", ariaLabel: `From ${ends.join(" to ")}` }, ...bars),
    element("div", { className: "ends" }, ...ends.map((end) => element("small", {}, end))),
  ];
}

const items = new Set(data.cards.map((card) => card.item));

function neighbour([coder, feature, cosine]) {
  const item = `${coder} ${feature}`;
  const open = () => { byId("search").value = item; byId("coder").value = ""; filter(); };
  const name = items.has(item) ? element("button", { type: "button", onclick: open }, item) : `${item} (not shown)`;
  return element("li", {}, name, ` cosine ${cosine}`);
}

function openCard(card) {
  const facts = ` fires on ${short(100 * card.density)}% of tokens, up to ${short(card.peak)}`;
  const texts = element("div", {}, element("h2", {}, card.item, element("small", {}, facts)), contexts(card.top, 1));
  if (card.bottom.length) texts.append(element("h3", {}, "Most negative"), contexts(card.bottom, -1));
  const side = element("div", {}, ...histogram(card), element("h3", {}, "Promotes"));
  side.append(...card.promotes.map((token) => element("code", { className: "corpus" }, token.replaceAll("\n", "\\n"))));
  if (card.nearest.length) side.append(element("h3", {}, "Nearest"), element("ul", {}, ...card.nearest.map(neighbour)));
  return element("article", {}, texts, side);
}

// Judgements survive a reload where the browser allows storage, under a key that is this page's own.
const storageKey = `proofglass ${document.title} ${JSON.stringify(data.cards.slice(0, 3))}`;
let judgements = {};

function remember(item, field, value) {
  judgements[item] = { ...judgements[item], [field]: value };
  try { localStorage.setItem(storageKey, JSON.stringify(judgements)); } catch { /* They last until the page closes. */ }
  countRatings();
}

const rated = () => data.cards.map((card) => card.item).filter((item) => judgements[item]?.rating);

function countRatings() {
  byId("status").textContent = `${rated().length} of ${data.cards.length} rated`;
}

function choices(item, field, legend, values) {
  return element("fieldset", {}, element("legend", {}, legend), ...values.map((value) => {
    const checked = judgements[item]?.[field] === value;
    const onchange = () => remember(item, field, value);
    return element("label", {}, element("input", { type: "radio", name: `${item} ${field}`, checked, onchange }), value);
  }));
}

function blindCard({ item, top }) {
  const rating = choices(item, "rating", "The pattern is", ["superficial", "conceptual", "uninterpretable"]);
  const guess = choices(item, "guess", "Your guess at its source", data.coders);
  return element("article", {}, element("div", {}, element("h2", {}, item), contexts(top, 1)), element("div", {}, rating, guess));
}

function saveRatings() {
  const rater = byId("rater").value.trim();
  if (!rater) {
    byId("status").textContent = "Enter your name first.";
    return byId("rater").focus();
  }
  // The apostrophe keeps a spreadsheet from running a name as a formula.
  const cell = (text) => `"${text.replace(/^[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
  const lines = rated().map((item) => [item, rater, judgements[item].rating, judgements[item].guess ?? ""].map(cell).join(","));
  const file = new Blob([["item,rater,rating,guess", ...lines, ""].join("\n")], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(file), download: "ratings.csv" }).click();
}

function showMore() {
  const shown = byId("cards").childElementCount;
  byId("cards").append(...listed.slice(shown, shown + AT_ONCE).map(data.blind ? blindCard : openCard));
  byId("more").hidden = shown + AT_ONCE >= listed.length;
}

// A match on a strongest token counts most, then one among the promoted tokens, then one in the context.
function relevance(card, query) {
  card.words ??= {
    peaks: card.top.map(([row, first, shares]) => tokenAt(row, first + shares.indexOf(Math.max(...shares))).trim().toLowerCase()),
    promoted: card.promotes.map((token) => token.trim().toLowerCase()),
    text: card.top.map(([row, first, shares]) => shares.map((_, offset) => tokenAt(row, first + offset)).join("")).join("\n").toLowerCase(),
  };
  const { peaks, promoted, text } = card.words;
  return 10 * peaks.filter((peak) => peak === query).length + 5 * promoted.includes(query) + text.includes(query);
}

function filter() {
  const typed = byId("search").value.trim(), coder = byId("coder").value, order = byId("order").value;
  const scoreOf = (card) => items.has(typed) ? card.item === typed : !typed || relevance(card, typed.toLowerCase());
  listed = data.cards
    .filter((card) => !coder || card.coder === coder)
    .map((card) => [Number(scoreOf(card)), card])
    .filter(([score]) => score)
    .sort(([first, a], [second, b]) => order ? b[order] - a[order] : second - first)
    .map(([, card]) => card);
  byId("status").textContent = `${listed.length} of ${data.cards.length} features`;
  byId("cards").replaceChildren();
  showMore();
  scrollTo(0, 0);
}

// Nothing marks which parts of a corpus are offensive, so all of it starts blurred.
byId("cards").onclick = ({ target }) => target.closest(".corpus")?.closest("article").classList.add("revealed");
byId("reveal").onchange = ({ target }) => byId("cards").classList.toggle("revealed", target.checked);
byId("more").onclick = showMore;
if (data.blind) {
  try { judgements = JSON.parse(localStorage.getItem(storageKey)) ?? {}; } catch { /* Start afresh. */ }
  byId("save").onclick = saveRatings;
  countRatings();
  showMore();
} else {
  byId("coder").append(...data.coders.map((coder) => element("option", {}, coder)));
  for (const id of ["search", "coder", "order"]) byId(id).oninput = filter;
  filter();
}
