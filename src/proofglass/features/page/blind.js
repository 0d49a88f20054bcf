// Each mark is stored by itself, under this study and its rater, so that neither another rater nor another tab touches it.
let rater = "";
const unstored = new Map();
const keyOf = (item, field) => JSON.stringify(["proofglass", data.study, rater.toLowerCase(), item, field]);

function markOf(item, field) {
  // Chromium now and then hands a local file an empty store, if it is first asked for while the page loads.
  if (!rater) return "";
  const key = keyOf(item, field);
  try { return unstored.get(key) ?? localStorage.getItem(key) ?? ""; } catch { return ""; }
}

function remember(item, field, value) {
  try { localStorage.setItem(keyOf(item, field), value); } catch { unstored.set(keyOf(item, field), value); }
  showStatus();
}

function showStatus() {
  const rated = data.cards.filter(({ item }) => markOf(item, "rating")).length;
  const risk = unstored.size ? ". This browser keeps nothing, so save before you close the page." : "";
  byId("status").textContent = rater ? `${rated} of ${data.cards.length} rated by ${rater}${risk}` : "Enter your name to start.";
}

function showMarks(root = document) {
  for (const group of root.querySelectorAll("fieldset")) {
    group.disabled = !rater;
    const mark = markOf(group.dataset.item, group.dataset.field);
    for (const input of group.elements) input.checked = input.value === mark;
  }
  return root;
}

function choices(item, field, legend, values) {
  const group = element("fieldset", {}, element("legend", {}, legend), ...values.map((value) => {
    const onchange = () => remember(item, field, value);
    return element("label", {}, element("input", { type: "radio", name: `${item} ${field}`, value, onchange }), value);
  }));
  Object.assign(group.dataset, { item, field });
  return group;
}

function blindCard({ item, contexts }) {
  const lines = contexts.map(([before, peak, after]) => [before, element("mark", { className: "peak" }, peak), after]);
  const rating = choices(item, "rating", "The pattern is", data.ratings);
  const guess = choices(item, "guess", "Your guess at its source", data.coders);
  const texts = element("div", {}, element("h2", {}, item), corpusList(lines));
  return showMarks(element("article", {}, texts, element("div", {}, rating, guess)));
}

function saveRatings() {
  if (!rater) return byId("rater").focus();
  // The apostrophe keeps a spreadsheet from running a name as a formula.
  const cell = (text) => `"${text.replace(/^[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
  const lines = data.cards
    .filter(({ item }) => markOf(item, "rating"))
    .map(({ item }) => [item, rater, markOf(item, "rating"), markOf(item, "guess"), data.study].map(cell).join(","));
  const file = new Blob([["item,rater,rating,guess,study", ...lines, ""].join("\n")], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(file), download: "ratings.csv" }).click();
}

function refresh() {
  showMarks();
  showStatus();
}

byId("rater").oninput = ({ target }) => {
  rater = target.value.trim();
  refresh();
};
byId("save").onclick = saveRatings;
addEventListener("storage", refresh);
list(data.cards, blindCard);
showStatus();
