// The review queue: one case at a time, one key for each verdict.

import { answerIn, askName, call, isEdited, savedName, say } from "./api.js";

const IDS = ["current", "last", "verdicts", "trouble", "progress", "gist"];
const [current, last, bar, trouble, progress, gist] = IDS.map((id) => document.getElementById(id));
const reviewer = savedName();
const service = new URLSearchParams(location.search).get("service");
const DOUBLE_PRESS_MS = 300;
const given = []; // the forms of this sitting as they were sent, for undo
let isBusy = false;
let pressedAt = -Infinity;

const shown = () => current.querySelector("form");
const draftKey = (form) => `draft ${reviewer} ${form.dataset.case}`;

async function fragment(path) {
  const template = document.createElement("template");
  template.innerHTML = await (await call("POST", path, { reviewer, service })).text();
  return template.content;
}

function show(content) {
  const { activeElement } = document;
  current.replaceChildren(content);
  scrollTo(0, 0);
  if (!bar.contains(activeElement)) current.focus({ preventScroll: true });
}

async function next() {
  try {
    show(await fragment("/review/next"));
  } catch (error) {
    // The answered case must not stay up, as if it still waited.
    const retry = Object.assign(document.createElement("button"), { textContent: "Fetch the next case" });
    retry.dataset.act = "next";
    show(Object.assign(document.createElement("div"), { className: "card empty" }));
    current.firstChild.append(retry);
    throw error;
  }
  const form = shown();
  for (const [name, value] of form ? JSON.parse(sessionStorage.getItem(draftKey(form)) ?? "[]") : []) {
    if (form.elements[name]) form.elements[name].value = value;
    form.querySelector(".more").open = true;
  }
}

async function reveal(form) {
  last.replaceChildren(await fragment(`/review/${form.dataset.case}/findings`));
  const [mark, box] = [last.querySelector("mark"), last.querySelector(".quoted")];
  if (mark) box.scrollTop = mark.offsetTop - box.clientHeight / 3;
}

async function answer(outcome) {
  const form = shown();
  if (!form) return;
  if (performance.now() - pressedAt < DOUBLE_PRESS_MS) throw new Error("That was a double press, and counted once.");
  const began = performance.now();
  const path = `/api/cases/${form.dataset.case}`;
  try {
    if (outcome === "skip") await call("POST", `${path}/skip`, { reviewer });
    else {
      const reply = await call("POST", `${path}/reviews`, { reviewer, ...answerIn(form, outcome === "bad") });
      const { notice } = await reply.json();
      if (notice) say(`Saved. ${notice}`);
    }
  } catch (error) {
    // A case that is gone, or was answered in another tab, has nothing left to skip.
    if (outcome === "skip" && [404, 409].includes(error.status)) return next();
    const advice = error.status === 404 ? "Skip it to go on." : "What you typed is kept, so try again.";
    throw new Error(`Not saved. ${error.message} ${advice}`);
  }
  pressedAt = began;
  sessionStorage.removeItem(draftKey(form));
  given.push({ form, outcome });
  last.replaceChildren();
  await Promise.all([next(), outcome !== "skip" && reveal(form)]);
}

async function undo() {
  if (!given.length) return;
  const { form } = given.at(-1);
  await call("POST", `/api/cases/${form.dataset.case}/undo`, { reviewer });
  given.pop();
  pressedAt = -Infinity;
  last.replaceChildren();
  show(form);
  saveDraft();
}

function saveDraft() {
  const form = shown();
  const edits = [...form.elements].filter(isEdited).map((field) => [field.name, field.value]);
  sessionStorage.setItem(draftKey(form), JSON.stringify(edits));
}

const ACTS = { good: () => answer("good"), bad: () => answer("bad"), skip: () => answer("skip"), undo, next };

async function act(name) {
  if (isBusy) return;
  isBusy = true;
  current.ariaBusy = "true";
  trouble.replaceChildren();
  try {
    await ACTS[name]();
  } catch (error) {
    trouble.textContent = error.message;
  }
  isBusy = false;
  current.ariaBusy = null;
  const reviewed = given.filter(({ outcome }) => outcome !== "skip").length;
  const skipped = given.length - reviewed;
  progress.textContent = given.length ? `${reviewed} reviewed${skipped ? `, ${skipped} skipped` : ""}` : "";
  gist.textContent = last.querySelector("[data-gist]")?.dataset.gist ?? "";
  gist.hidden = !gist.textContent;
  bar.hidden = !shown() && !given.length && !trouble.textContent;
  for (const button of bar.querySelectorAll("button")) {
    button.disabled = button.dataset.act === "undo" ? !given.length : !shown();
  }
}

function edit(name) {
  const field = shown()?.elements[name];
  if (!field) return;
  field.closest("details").open = true;
  field.focus();
}

function toggleRubric() {
  const criteria = [...document.querySelectorAll("#rubric details")];
  const open = !criteria.every((one) => one.open);
  for (const one of criteria) one.open = open;
  if (open) criteria[0].scrollIntoView({ block: "nearest" });
}

const KEYS = {
  g: () => act("good"),
  b: () => act("bad"),
  s: () => act("skip"),
  u: () => act("undo"),
  n: () => edit("notes"),
  c: () => edit("category"),
  e: () => edit("reference_answer"),
  r: toggleRubric,
};

function onKey(event) {
  if (event.repeat || event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.closest("dialog")) return;
  if (event.target.matches("input, textarea, select")) {
    if (event.key === "Escape") current.focus({ preventScroll: true });
    return;
  }
  // On a keyboard with no Latin letters, the key in the same place does the job.
  const letter = /^[ -~]+$/.test(event.key) ? event.key : event.code.replace("Key", "");
  const action = KEYS[letter.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
}

if (reviewer) {
  document.addEventListener("keydown", onKey);
  document.addEventListener("click", ({ target }) => {
    const button = target.closest("[data-act]");
    if (button) act(button.dataset.act);
  });
  current.addEventListener("input", saveDraft);
  current.addEventListener("submit", (event) => event.preventDefault());
  act("next");
} else if (await askName()) {
  location.reload();
}
