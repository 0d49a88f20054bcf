"use strict";
// What the open page and the blind one share.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const AT_ONCE = 20;

// Text from the corpus only ever becomes a text node.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const corpusList = (lines) =>
  element("ul", { className: "corpus", title: "Click to show" }, ...lines.map((parts) => element("li", {}, ...parts)));

function list(entries, draw) {
  function showMore() {
    const shown = byId("cards").childElementCount;
    byId("cards").append(...entries.slice(shown, shown + AT_ONCE).map(draw));
    byId("more").hidden = shown + AT_ONCE >= entries.length;
  }
  byId("more").onclick = showMore;
  byId("cards").replaceChildren();
  showMore();
}

// Nothing marks which parts of a corpus are offensive, so all of it starts blurred.
byId("cards").onclick = ({ target }) => target.closest(".corpus")?.closest("article").classList.add("revealed");
byId("reveal").onchange = ({ target }) => byId("cards").classList.toggle("revealed", target.checked);
