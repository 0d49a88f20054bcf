// The open page. Its address holds the search, or the feature that is shown alone.
const short = (number) => String(Number(number.toPrecision(2)));
const items = new Set(data.cards.map((card) => card.item));
const addressOf = (item) => `#${new URLSearchParams({ feature: item })}`;

// Returns a context's texts with their activations. Tokens that are bytes of one character count as one.
function units([row, first, shares]) {
  const textAt = (position) => data.tokens[data.rows[row][position]];
  let start = first;
  while (start > 1 && !textAt(start)) start--;
  const found = [{ text: textAt(start), share: 0 }];
  shares.forEach((share, offset) => {
    if (offset && textAt(first + offset)) found.push({ text: textAt(first + offset), share });
    else if (Math.abs(share) > Math.abs(found.at(-1).share)) found.at(-1).share = share;
  });
  return found;
}

function contexts(windows, sign) {
  return corpusList(windows.map(units).map((line) => {
    const peak = Math.max(...line.map(({ share }) => sign * share));
    return line.map(({ text, share }) => {
      if (share > -12 && share < 5) return text;
      const mark = element("mark", { title: `${share}% of the strongest` }, text);
      mark.classList.toggle("negative", share < 0);
      mark.classList.toggle("peak", sign * share === peak);
      mark.style.setProperty("--share", Math.abs(share));
      return mark;
    });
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

function neighbour([coder, feature, cosine]) {
  const item = `${coder} ${feature}`;
  const name = items.has(item) ? element("a", { href: addressOf(item) }, item) : `${item} (not shown)`;
  return element("li", {}, name, ` cosine ${cosine}`);
}

const promoted = (token) => (token.includes("\ufffd") ? "part of a character" : token.replaceAll("\n", "\\n"));

function openCard({ card, why }) {
  const facts = ` fires on ${short(100 * card.density)}% of tokens, up to ${short(card.peak)}${why ? `; ${why}` : ""}`;
  const link = element("a", { href: addressOf(card.item), title: "The address of this feature" }, card.item);
  const texts = element("div", {}, element("h2", {}, link, element("small", {}, facts)), contexts(card.top, 1));
  if (card.bottom.length) texts.append(element("h3", {}, "Most negative"), contexts(card.bottom, -1));
  const side = element("div", {}, ...histogram(card), element("h3", {}, "Promotes"));
  side.append(...card.promotes.map((token) => element("code", { className: "corpus" }, promoted(token))));
  if (card.nearest.length) side.append(element("h3", {}, "Nearest"), element("ul", {}, ...card.nearest.map(neighbour)));
  return element("article", {}, texts, side);
}

// A word must stand whole, so "cat" is not in "education". Chinese and Japanese have no spaces to go by.
// A keyboard's straight quotes stand for the curly ones too.
function wholeWords(query) {
  const letter = "(?![\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}])[\\p{L}\\p{M}\\p{N}_]";
  const has = (pattern) => new RegExp(pattern, "u").test(query);
  const literal = query.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/['‘’]/g, "['‘’]").replace(/["“”]/g, '["“”]');
  return new RegExp(`${has(`^${letter}`) ? `(?<!${letter})` : ""}${literal}${has(`${letter}$`) ? `(?!${letter})` : ""}`, "giu");
}

// Returns the strongest activation on the words in each of a card's contexts.
function sharesOn(card, pattern) {
  card.lines ??= card.top.map(([row, first, shares]) => shares.map((_, k) => data.tokens[data.rows[row][first + k]]).join(""));
  return card.lines.map((line, k) => {
    let best = 0;
    for (const { index, 0: words } of line.matchAll(pattern)) {
      const [row, first] = card.top[k];
      const parts = units(card.top[k]);
      let start = data.tokens[data.rows[row][first]] ? 0 : -parts[0].text.length;
      for (const { text, share } of parts) {
        if (start < index + words.length && start + text.length > index) best = Math.max(best, share);
        start += text.length;
      }
    }
    return best;
  });
}

// Features are ranked by their activation on the words, as a share of their strongest, and then by how often it is high.
function matches(query) {
  const lower = query.toLowerCase(), pattern = wholeWords(query), indexed = new Map();
  const pairs = Object.hasOwn(data.words, lower) ? data.words[lower] : [];
  for (let k = 0; k < pairs.length; k += 2) indexed.set(pairs[k], pairs[k + 1]);
  return data.cards.flatMap((card, place) => {
    const shares = sharesOn(card, pattern), best = Math.max(indexed.get(place) ?? 0, ...shares);
    if (best > 0) return [{ card, why: `${best}% of that on “${query}”`, score: best + shares.reduce((a, b) => a + b) / 1e4 }];
    return card.promotes.some((token) => token.trim().toLowerCase() === lower) ? [{ card, why: `promotes “${query}”`, score: 0 }] : [];
  });
}

function filter() {
  const [typed, coder, order] = ["search", "coder", "order"].map((id) => byId(id).value.trim());
  const named = () => data.cards.filter((card) => !typed || card.item === typed).map((card) => ({ card, score: 0 }));
  const found = (!typed || items.has(typed) ? named() : matches(typed))
    .filter(({ card }) => !coder || card.coder === coder)
    .sort((a, b) => (order ? b.card[order] - a.card[order] : b.score - a.score));
  byId("status").textContent = `${found.length} of ${data.cards.length} features`;
  list(found, openCard);
  scrollTo(0, 0);
}

function follow() {
  const address = new URLSearchParams(location.hash.slice(1));
  byId("search").value = address.get("feature") ?? address.get("search") ?? "";
  for (const id of ["coder", "order"]) byId(id).value = address.get(id) ?? "";
  filter();
}

function search() {
  const typed = byId("search").value.trim();
  const parts = [[items.has(typed) ? "feature" : "search", typed], ...["coder", "order"].map((id) => [id, byId(id).value])];
  history.replaceState(null, "", `#${new URLSearchParams(parts.filter(([, value]) => value))}`);
  filter();
}

byId("coder").append(...data.coders.map((coder) => element("option", {}, coder)));
for (const id of ["search", "coder", "order"]) byId(id).oninput = search;
addEventListener("hashchange", follow);
follow();
