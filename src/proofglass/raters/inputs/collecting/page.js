"use strict";

const byId = (id) => document.getElementById(id);
let study;
let steps;
let position;
let started = false;
let revealed = null;
let saving = false;

function draw() {
  const step = steps[position];
  byId("welcome").hidden = started;
  byId("task").hidden = !started || !step;
  byId("done").hidden = !started || Boolean(step);
  byId("back").hidden = !started || position === 0;
  if (!started || !step) return;
  const { item, question } = step;
  const shown = revealed === item;
  byId("content").classList.toggle("blurred", !shown);
  byId("content").setAttribute("aria-hidden", !shown);
  byId("progress").textContent = `Item ${study.items.indexOf(item) + 1} of ${study.items.length}`;
  byId("text").textContent = item.text;
  byId("image").hidden = !item.image;
  if (item.image && byId("image").getAttribute("src") !== item.image) byId("image").src = item.image;
  byId("reveal").textContent = shown ? "Blur (B)" : "Show (B)";
  byId("question").textContent = study.questions[question];
  [...byId("scale").children].forEach((button, k) => {
    button.setAttribute("aria-pressed", item.answers[question] === study.scale[k]);
  });
}

// The page moves on only once the server has stored the answer.
async function answer(rating) {
  if (saving || !steps[position]) return;
  const { item } = steps[position];
  saving = true;
  try {
    do {
      const { question } = steps[position];
      const body = JSON.stringify({ item: item.id, content: item.content, question: study.questions[question], rating });
      const reply = await fetch("answer", { method: "POST", body });
      if (!reply.ok) throw new Error(reply.status === 409 ? "changed" : "refused");
      item.answers[question] = rating;
      position += 1;
    } while (rating === null && steps[position]?.item === item);
    byId("problem").textContent = "";
  } catch (error) {
    const mend = error.message === "changed" ? "The item has changed: reload the page." : "Check your connection and give it again.";
    byId("problem").textContent = `That answer was not saved. ${mend}`;
  }
  saving = false;
  draw();
}

const actions = {
  start: () => (started = true),
  reveal: () => (revealed = revealed === steps[position]?.item ? null : steps[position]?.item),
  back: () => saving || (position = Math.max(position - 1, 0)),
  skip: () => answer(null),
};

function act(name) {
  actions[name]();
  draw();
}

function onKey(event) {
  if (!started || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const name = { b: "reveal", s: "skip", arrowleft: "back" }[event.key.toLowerCase()];
  const rating = study.scale[Number(event.key) - 1];
  if (name) act(name);
  else if (rating !== undefined) answer(rating);
}

async function begin() {
  study = await (await fetch("state")).json();
  steps = study.items.flatMap((item) => study.questions.map((_, question) => ({ item, question })));
  const open = steps.findIndex(({ item, question }) => !(question in item.answers));
  position = open < 0 ? steps.length : open;
  byId("warning").textContent = study.warning;
  study.scale.forEach((rating, k) => {
    const button = byId("scale").appendChild(document.createElement("button"));
    button.append(`${rating} `, Object.assign(document.createElement("kbd"), { textContent: k + 1 }));
    button.addEventListener("click", () => answer(rating));
  });
  for (const name of Object.keys(actions)) byId(name).addEventListener("click", () => act(name));
  document.addEventListener("keydown", onKey);
  draw();
  byId("start").focus();
}

begin().catch(() => (byId("problem").textContent = "The items could not be loaded. Reload the page."));
