"use strict";

// In milliseconds. Nobody reads a question and answers it in less than SETTLE, presses less than BOUNCE apart are
// one gesture, and a server that is silent for PATIENCE has failed.
const SETTLE = 400;
const BOUNCE = 300;
const PATIENCE = 5000;

const byId = (id) => document.getElementById(id);
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const held = new Set();
let study;
let steps;
let position = null;
let view = {};
let saving = false;
let readyAt = 0;
let lastPress = { name: "", at: -Infinity };

// Where the rater is

const isOpen = ({ item, question }) => !(question in item.answers);
const nameOf = (item) => `item ${study.items.indexOf(item) + 1}`;

function firstOpen(from = 0) {
  const found = steps.findIndex((step, place) => place >= from && isOpen(step));
  return found < 0 ? steps.length : found;
}

function go(target) {
  position = target < steps.length ? target : firstOpen();
  const item = steps[position]?.item;
  const isAnother = item !== view.item;
  if (isAnother) present(item);
  if (item) offer(steps[position].question);
  settle();
  if (isAnother) scrollTo(0, 0);
  // The focus never rests on a button, where Enter or Space would press it again.
  byId(!item ? "thanks" : isAnother ? "progress" : "asked").focus();
}

function settle() {
  readyAt = performance.now() + SETTLE;
  setTimeout(draw, SETTLE + 10);
  draw();
}

// The item

function present(item) {
  const shown = !study.blurred || !byId("blur").checked;
  view = { item, shown, seen: shown, picture: "ready" };
  byId("text").textContent = item?.text ?? "";
  byId("passages").replaceChildren(...(item?.passages ?? []).map(passageOf));
  byId("picture").replaceChildren();
  if (item?.image) loadPicture();
}

function passageOf({ label, tokens, weights }, _, all) {
  const most = Math.max(...all.map((passage) => Math.max(0, ...passage.weights)));
  const paragraph = element("p", { dir: "auto" });
  paragraph.append(element("strong", { textContent: label }));
  tokens.forEach((token, k) => {
    const part = paragraph.appendChild(element(weights[k] > 0 ? "mark" : "span", { textContent: token }));
    if (weights[k] > 0) part.style.setProperty("--weight", weights[k] / most);
  });
  return paragraph;
}

// An image joins the page only once it has loaded, and only if its item is still the one in view.
function loadPicture() {
  const image = element("img", { id: "image", alt: "The image to rate" });
  const become = (state) => {
    if (view.image !== image) return;
    view.picture = state;
    if (state === "ready") byId("picture").replaceChildren(image);
    settle();
  };
  Object.assign(view, { image, picture: "loading" });
  image.onload = () => become("ready");
  image.onerror = () => become("broken");
  setTimeout(() => view.picture === "loading" && become("slow"), PATIENCE);
  image.src = `${view.item.image}?${Date.now()}`;
}

// Drawing

function offer(question) {
  const buttons = study.scale[question].map((rating, k) => {
    const button = element("button", { textContent: rating, dir: "auto" });
    const key = study.keys[question][k];
    if (key) button.setAttribute("aria-keyshortcuts", key);
    if (key && !/\d/.test(rating)) button.append(" ", element("kbd", { textContent: key.toUpperCase() }));
    button.addEventListener("click", (event) => rate(rating, event));
    return button;
  });
  byId("scale").replaceChildren(...buttons);
}

const PICTURE_STATES = {
  ready: "",
  loading: "Loading the image…",
  slow: "The image is still loading. Wait, load it again, or skip this item.",
  broken: "The image could not be loaded. Load it again, or skip this item.",
};

function obstacle() {
  if (view.picture !== "ready") return "You can answer once the image is here.";
  return view.seen ? "" : "Show the item to answer, or skip it.";
}

function standing({ item, question }) {
  const rating = item.answers[question];
  return rating === undefined ? "" : rating === null ? "You skipped this." : `Your saved answer: ${rating}`;
}

function write(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

function draw() {
  const step = steps[position];
  const disable = (button, disabled) => button.setAttribute("aria-disabled", Boolean(disabled));
  byId("welcome").hidden = position !== null;
  byId("moves").hidden = position === null;
  byId("done").hidden = position !== steps.length;
  for (const id of ["task", "next", "skip"]) byId(id).hidden = !step;
  byId("resume").hidden = !step || firstOpen() <= position + 1;
  disable(byId("back"), saving || position === 0);
  document.body.classList.toggle("no-keys", !byId("keys").checked);
  if (!step) {
    const skipped = steps.filter(({ item, question }) => item.answers[question] === null).length;
    return write("summary", `Every answer is saved. Answered: ${steps.length - skipped}. Skipped: ${skipped}.`);
  }
  const { item, question } = step;
  const busy = saving || performance.now() < readyAt;
  write("progress", `Item ${study.items.indexOf(item) + 1} of ${study.items.length}`);
  write("reveal-label", view.shown ? "Blur" : "Show");
  byId("shown").classList.toggle("blurred", !view.shown);
  byId("shown").setAttribute("aria-hidden", !view.shown);
  write("picture-state", PICTURE_STATES[view.picture]);
  byId("retry").hidden = !["slow", "broken"].includes(view.picture);
  write("count", study.questions.length > 1 ? `Question ${question + 1} of ${study.questions.length}` : "");
  write("question", study.questions[question]);
  write("hint", [standing(step), obstacle()].filter(Boolean).join(" · "));
  [...byId("scale").children].forEach((button, k) => {
    button.setAttribute("aria-pressed", item.answers[question] === study.scale[question][k]);
    disable(button, busy || obstacle());
  });
  disable(byId("skip"), busy);
  disable(byId("next"), saving || isOpen(step));
}

function say(status, problem = "") {
  write("status", status);
  write("problem", problem);
}

// Saving. The page moves on only once the server has stored the answer.

const FAILURES = {
  404: "This link is no longer served. Ask whoever runs the study.",
  410: "The item has changed: reload the page.",
  503: "The server cannot store answers just now. Try again, or tell whoever runs the study.",
};

async function send(address, fields) {
  const { item, question } = steps[position];
  const body = JSON.stringify({ item: item.id, content: item.content, ...fields });
  let failure = "The server did not reply. Check your connection and give it again.";
  saving = true;
  say("Saving…");
  draw();
  try {
    const reply = await fetch(address, { method: "POST", body, signal: AbortSignal.timeout(PATIENCE) });
    failure = FAILURES[reply.status] ?? failure;
    if (reply.ok || reply.status === 409) {
      const { answers } = await reply.json();
      for (const each of study.items) each.answers = Object.hasOwn(answers, each.id) ? answers[each.id] : {};
      if (reply.ok) return true;
      failure = `“${item.answers[question]}” was saved from another tab or an earlier try. Choose again to replace it, or go on to keep it.`;
    }
  } catch {
    // No reply came, which is the failure that is reported by default.
  } finally {
    saving = false;
  }
  say("", `That answer was not saved. ${failure}`);
  settle();
  return false;
}

async function answer(rating) {
  const { item, question } = steps[position];
  const replaces = item.answers[question];
  if (!(await send("answer", { question: study.questions[question], rating, replaces }))) return;
  say(`Saved: “${rating}” for ${nameOf(item)}${study.questions.length > 1 ? `, question ${question + 1}` : ""}.`);
  go(replaces === undefined ? firstOpen(position) : position + 1);
}

async function skip() {
  const { item, question } = steps[position];
  const after = position - question + study.questions.length;
  const wasOpen = isOpen(steps[position]);
  if (!(await send("skip", {}))) return;
  const kept = Object.values(item.answers).some((rating) => rating !== null);
  say(`Skipped ${nameOf(item)}.${kept ? " What you answered on it is kept." : ""}`);
  go(wasOpen ? firstOpen(after) : after);
}

// Telling what the rater meant

const TOO_SOON = "That press came too soon, and did not count. Read the question, and press again.";

// A press is a slip if it is the second of a double click, or follows hard on one of the same control or spot.
function isSlip(name, event) {
  const press = { name, at: event.timeStamp, x: event.detail ? event.clientX : NaN, y: event.clientY };
  const isSame = name === lastPress.name || Math.hypot(press.x - lastPress.x, press.y - lastPress.y) < 20;
  const bounced = isSame && press.at - lastPress.at < BOUNCE;
  lastPress = press;
  return bounced || event.detail > 1;
}

function mayStore(name, event) {
  const slipped = isSlip(name, event);
  if (!steps[position]) return false;
  byId("asked").focus({ preventScroll: true });
  if (slipped || saving) return false;
  // Someone who meant this press would otherwise take the last "Saved" for its own, and be a question ahead.
  if (event.timeStamp < readyAt) say(byId("status").textContent, byId("problem").textContent || TOO_SOON);
  return event.timeStamp >= readyAt;
}

function rate(rating, event) {
  if (!mayStore("answer", event)) return;
  if (obstacle()) say(obstacle());
  else answer(rating);
}

function move(target, event) {
  if (saving || target < 0 || (event.type === "click" && isSlip("move", event))) return;
  say("");
  go(target);
}

function reveal(event) {
  if (isSlip("reveal", event) || !steps[position] || !study.blurred) return;
  Object.assign(view, { shown: !view.shown, seen: true });
  draw();
  byId("content").focus({ preventScroll: true });
}

function setBlur() {
  view.shown = !byId("blur").checked;
  view.seen ||= view.shown;
  draw();
}

const actions = {
  start: (event) => move(firstOpen(), event),
  back: (event) => move(position - 1, event),
  next: (event) => steps[position] && !isOpen(steps[position]) && move(position + 1, event),
  resume: (event) => move(firstOpen(), event),
  skip: (event) => mayStore("skip", event) && skip(),
  reveal,
  retry: () => {
    loadPicture();
    draw();
    byId("content").focus({ preventScroll: true });
  },
};
const SHORTCUTS = { b: "reveal", s: "skip", arrowleft: "back", arrowright: "next" };

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  // Not every system marks the repeats of a key that is held down.
  const isRepeat = event.repeat || held.has(event.code);
  held.add(event.code);
  if (isRepeat && event.target instanceof HTMLButtonElement && event.key === "Enter") event.preventDefault();
  if (isRepeat || position === null || !byId("keys").checked) return;
  const key = event.key.toLowerCase();
  const question = steps[position]?.question;
  const place = study.keys[question]?.indexOf(key) ?? -1;
  if (SHORTCUTS[key]) actions[SHORTCUTS[key]](event);
  else if (place >= 0) rate(study.scale[question][place], event);
}

function listen() {
  for (const [name, action] of Object.entries(actions)) byId(name).addEventListener("click", action);
  byId("keys").addEventListener("change", draw);
  byId("blur").addEventListener("change", setBlur);
  byId("settings").addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
  document.addEventListener("keydown", onKey);
  document.addEventListener("keyup", (event) => held.delete(event.code));
  addEventListener("blur", () => held.clear());
  // A click leaves the focus where it is, so that Space still scrolls afterwards.
  document.addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault());
}

async function begin() {
  const slow = setTimeout(() => say("", "The server is slow to reply. Wait, or reload the page."), PATIENCE);
  study = await fetch("state").then((reply) => reply.json()).finally(() => clearTimeout(slow));
  steps = study.items.flatMap((item) => study.questions.map((_, question) => ({ item, question })));
  write("warning", study.warning);
  byId("settings").hidden = false;
  for (const id of ["reveal", "blurring"]) byId(id).hidden = !study.blurred;
  listen();
  say("");
  draw();
  byId("start").focus();
}

begin().catch(() => say("", "The items could not be loaded. Reload the page."));
