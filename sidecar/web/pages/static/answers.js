// The list of answers: a search that goes on by itself, and what is done with a selection.

import { askName, call, download, on, reloadAndSay, savedName, say } from "./api.js";

const form = document.getElementById("selection");
const rows = () => [...form.querySelectorAll("[name=answer]")];
const ticked = () => rows().filter((box) => box.checked).map((box) => box.value);
const number = (count) => Number(count).toLocaleString("en");
const answers = (count) => `${number(count)} ${count === 1 ? "answer" : "answers"}`;

function showSelection() {
  const { page, matching } = form.elements;
  const { mostSelected, mostExported } = form.dataset;
  const count = ticked().length;
  page.checked = count > 0 && count === rows().length;
  form.querySelector(".actions").hidden = !count;
  form.querySelector(".actions [role=status]").textContent = matching.checked
    ? `All that match: the first ${number(mostSelected)} at most, or ${number(mostExported)} in a file`
    : `${number(count)} selected`;
  const shown = document.querySelector("[data-total]");
  const total = shown.dataset.total && ` of ${number(shown.dataset.total)}`;
  shown.textContent = rows().length ? `${number(rows().length)}${total} on this page` : "";
}

function onChange({ target }) {
  if (target.type !== "checkbox") return;
  if (target.name !== "matching") form.elements.matching.checked = false;
  if (target.name !== "answer") for (const box of rows()) box.checked = target.checked;
  showSelection();
}

// The server sends what it found in a short time. The rest of the page is fetched here, until it is full.
async function searchOn() {
  let stopped = false;
  for (let note; !stopped && (note = document.querySelector("[data-more]")); ) {
    const stop = note.querySelector("[data-pause]");
    stop.hidden = false;
    stop.onclick = () => (stopped = true);
    note.querySelector("a").hidden = true;
    let more;
    try {
      more = new DOMParser().parseFromString(await (await call("GET", note.dataset.more)).text(), "text/html");
    } catch (error) {
      stop.hidden = true;
      note.querySelector("a").hidden = false;
      return say(error.message, true);
    }
    const found = [...more.querySelectorAll(".answers > li")];
    for (const row of found) row.querySelector("[name=answer]").checked = form.elements.matching.checked;
    form.querySelector(".answers").append(...found);
    form.hidden = !rows().length;
    if (rows().length) more.querySelector(".empty")?.remove();
    if (!document.querySelector("[data-first]")) more.querySelector("[data-first]")?.remove();
    document.getElementById("rest").replaceWith(more.getElementById("rest"));
    showSelection();
  }
}

async function allThatMatch(most) {
  const query = new URLSearchParams(form.dataset.filter);
  const ids = [];
  for (;;) {
    query.set("limit", Math.min(most - ids.length, 1000));
    const { answers: found, next, searched } = await (await call("GET", `/api/answers?${query}`)).json();
    ids.push(...found.map((answer) => answer.id));
    if (next === null || ids.length >= most) return { ids, isCut: next !== null };
    query.set("cursor", next);
    form.querySelector(".actions [role=status]").textContent = `${answers(ids.length)} so far, ${Math.floor(searched * 100)}% searched`;
  }
}

async function act(_, { submitter: { value: action } }) {
  const isFile = action === "csv" || action === "jsonl";
  const label = action === "golden" && form.elements.label.value;
  const reviewer = label ? (savedName() ?? (await askName())) : null;
  if (label && !reviewer) return;
  const most = Number(isFile ? form.dataset.mostExported : form.dataset.mostSelected);
  const isAll = form.elements.matching.checked;
  const { ids, isCut } = isAll ? await allThatMatch(most).finally(showSelection) : { ids: ticked() };
  const cut = isCut && `More match: these are the first ${number(most)}.`;
  if (isFile) {
    const file = await call("POST", "/api/answers/export", { ids, format: action });
    await download(file);
    return say(`Exported ${answers(Number(file.headers.get("X-Answers")))}. ${cut || ""}`);
  }
  const where = action === "review" ? "the review queue" : "the golden set";
  if (isAll && !confirm(`Add ${answers(ids.length)} to ${where}${label ? ` as ${label}` : ""}? ${cut || ""}`)) return;
  const body = label ? { ids, reviewer, bad: label === "bad" } : { ids };
  const done = await (await call("POST", `/api/answers/${action}`, body)).json();
  const remarks = [
    `Added ${answers(done.added)} to ${where}.`,
    done.already && `Already there, or reviewed: ${done.already}.`,
    done.in_review && `Left out, since they are in review: ${done.in_review}.`,
    done.gone && `No longer held: ${done.gone}.`,
    done.dropped && `The queue was full, and dropped its ${done.dropped} least urgent cases.`,
    cut,
  ];
  reloadAndSay(remarks.filter(Boolean).join(" "));
}

if (form) {
  form.addEventListener("change", onChange);
  on("submit", "#selection", act);
  addEventListener("pageshow", showSelection);
  searchOn();
}
