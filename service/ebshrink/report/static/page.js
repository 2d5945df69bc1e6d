// The three steps. Users' text reaches the page only as text, and the report only in a frame without scripts.

import { controlNamed, labelOf } from "./controls.js";
import { acceptDrops } from "./drops.js";
import { exampleFile } from "./example.js";
import { chosenColumns, chosenOptions, refresh, showPriors, showReading, showTable } from "./question.js";
import { remedyButton, withRemedies } from "./remedies.js";
import { fitFrame, openGroup, showReport } from "./report.js";
import { call, Refusal, useKey } from "./service.js";

const element = (id) => document.getElementById(id);
const [keyForm, fileStep, questionStep, resultStep] = ["key-form", "file-step", "question-step", "result-step"].map(element);
const readingForm = element("reading-form");
// How long after the last keystroke a change is looked into.
const PAUSE_MS = 400;

let file, isExample, result, pause;
// The last two looks at the file, by their queries: as it comes, and with the chosen columns.
let looks = {};
let running = new AbortController();
let awaitingKey = null;

/** Drops any call under way, so that a late answer cannot pass for that of newer choices. */
function cancel() {
  running.abort();
  clearTimeout(pause);
  for (const line of document.querySelectorAll(".status, .error")) line.textContent = "";
  document.querySelector(".busy")?.classList.remove("busy");
}

/** Runs `work`, with its progress and any error shown in `step`. */
async function attempt(step, status, work) {
  cancel();
  const { signal } = (running = new AbortController());
  step.classList.add("busy");
  step.querySelector(".status").textContent = status;
  let outcome, failure;
  try {
    outcome = await work(signal);
  } catch (error) {
    failure = error;
  }
  if (signal.aborted) return;
  cancel();
  if (!failure) {
    step.querySelector(".status").textContent = outcome ?? "";
  } else if (failure.status !== 401) {
    const refusal = failure instanceof Refusal ? failure : new Refusal("The answer was cut short. Try again.");
    const control = refusal.row === undefined && refusal.message.startsWith(`${refusal.field}: `) && controlNamed(refusal.field);
    const cause = control ? `“${labelOf(control)}”${refusal.message.slice(refusal.field.length)}` : refusal.message;
    if (control) control.closest("details")?.setAttribute("open", "");
    complain(step, ...withRemedies(`That did not work: ${cause}`, refusal.remedies, step === fileStep ? lookAgain : answer));
  } else {
    if (step === keyForm) keyForm.querySelector(".error").textContent = "The service refused that key.";
    else awaitingKey = () => attempt(step, status, work);
    keyForm.hidden = false;
    element("key").focus();
  }
}

function complain(step, ...message) {
  step.querySelector(".error").replaceChildren(...message);
  step.querySelector(".error").scrollIntoView({ block: "center" });
}

async function loadPriors(signal) {
  showPriors((await (await call("v1/priors", { signal })).json()).families);
}

function open(chosen, { simulated = false } = {}) {
  readingForm.reset();
  [file, isExample, looks] = [chosen, simulated, {}];
  element("reading").hidden = simulated;
  element("reading").open = false;
  questionStep.hidden = true;
  lookAgain();
}

const readingOptions = () => Object.fromEntries([...new FormData(readingForm)].filter(([, value]) => value));

/** The answer of v1/tables/inspect, or nothing if this look has been taken already. */
async function look(name, query, signal) {
  const key = JSON.stringify(query);
  if (looks[name] === key) return null;
  const seen = await (await call("v1/tables/inspect", { file, query, signal })).json();
  signal.throwIfAborted();
  looks[name] = key;
  return seen;
}

/** Brings the form up to date with how the file is to be read, and with the columns that were chosen. */
async function catchUp(signal) {
  const reading = readingOptions();
  if (!looks.file) await loadPriors(signal);
  const seen = await look("file", reading, signal);
  if (seen) {
    element("file-name").textContent = file.name;
    element("file-size").textContent = `${seen.row_count.toLocaleString("en")} row${seen.row_count === 1 ? "" : "s"}`;
    element("simulated").hidden = !isExample;
    showTable(seen, file);
    showReading(seen, lookAgain);
    looks.columns = looks.file;
  }
  const chosen = await look("columns", { ...reading, ...chosenColumns() }, signal);
  if (chosen) showReading(chosen, lookAgain);
}

function lookAgain() {
  const isFirst = questionStep.hidden;
  resultStep.hidden = true;
  attempt(fileStep, isFirst ? `Reading ${file.name}…` : "", async (signal) => {
    await catchUp(signal);
    if (isFirst) reveal(questionStep);
  });
}

function onChange({ currentTarget }) {
  cancel();
  resultStep.hidden = true;
  if (currentTarget === questionStep) refresh();
  pause = setTimeout(lookAgain, PAUSE_MS);
}

async function loadReport(query, extra, signal) {
  const title = isExample ? "Simulated A/B tests" : [...file.name].slice(0, 200).join("");
  const report = await (await call("v1/report", { file, query: { ...query, ...extra, title }, signal })).text();
  result = { query, report: await showReport(report, { onDrop, save, buttonFor: (each) => remedyButton(each, answer) }) };
}

function answer() {
  resultStep.hidden = true;
  attempt(questionStep, "Working out the answer…", async (signal) => {
    await catchUp(signal);
    await loadReport({ ...readingOptions(), ...chosenOptions() }, {}, signal);
    if (!signal.aborted) reveal(resultStep);
  });
}

function showGroup(label) {
  if (openGroup(label)) return cancel();
  attempt(resultStep, "Drawing the group…", async (signal) => {
    await loadReport(result.query, { show_group: label }, signal);
    openGroup(label);
  });
}

function onDrop(dropped, refusal) {
  if (refusal) complain(fileStep, refusal);
  else open(dropped);
}

function downloadTable() {
  const request = { file, query: result.query, accept: element("format").value };
  attempt(resultStep, "Writing the table…", async (signal) => {
    const response = await call("v1/tables", { ...request, signal });
    const [extension] = response.headers.get("Content-Disposition").match(/\.\w+(?="$)/);
    save(await response.blob(), `shrunk${extension}`);
    const { warnings } = JSON.parse(response.headers.get("Ebshrink-Summary"));
    const isGuarded = warnings.some(({ code }) => code === "formulas_guarded");
    const guarded = " Cells that a spreadsheet would run as a formula got a leading apostrophe.";
    return `Downloaded: your columns, then the new ones.${isGuarded ? guarded : ""}`;
  });
}

function save(blob, ending) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(blob);
  link.download = `${file.name.replace(/(\.[^.]+)?(\.gz)?$/i, "")}-${ending}`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function reveal(step) {
  step.hidden = false;
  if (step === resultStep) fitFrame();
  step.querySelector("h2").focus({ preventScroll: true });
  step.scrollIntoView();
}

function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

onSubmit(readingForm, lookAgain);
onSubmit(questionStep, answer);
onSubmit(element("group-form"), () => showGroup(element("group").value.trim()));
onSubmit(keyForm, async () => {
  useKey(element("key").value);
  await attempt(keyForm, "Checking the key…", async (signal) => {
    await loadPriors(signal);
    keyForm.hidden = true;
    element("choose").focus();
  });
  if (keyForm.hidden) awaitingKey?.();
});

element("choose").addEventListener("click", () => element("file").click());
element("example").addEventListener("click", () => open(exampleFile(), { simulated: true }));
element("file").addEventListener("change", ({ target }) => {
  if (target.files.length) open(target.files[0]);
  // Otherwise the same file, once corrected, could not be chosen again.
  target.value = "";
});
for (const form of [readingForm, questionStep]) form.addEventListener("input", onChange);
element("download-table").addEventListener("click", downloadTable);
element("download-report").addEventListener("click", () => {
  save(new Blob([result.report], { type: "text/html" }), "report.html");
});

acceptDrops(document, onDrop);
attempt(fileStep, "", loadPriors);
