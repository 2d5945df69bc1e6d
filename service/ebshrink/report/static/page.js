// The three steps. Users' text reaches the page only as text, and the report only in a frame without scripts.

import { chosenOptions, refresh, showPriors, showTable } from "./columns.js";
import { acceptDrops } from "./drops.js";
import { exampleFile } from "./example.js";
import { fitFrame, openGroup, showReport } from "./report.js";
import { call, Refusal, useKey } from "./service.js";
import { inPageWords } from "./wording.js";

const element = (id) => document.getElementById(id);
const [keyForm, fileStep, columnsStep, resultStep] = ["key-form", "file-step", "columns-step", "result-step"].map(element);

let file, isExample, readingOptions, result;
let running = new AbortController();
let awaitingKey = null;

/** Drops any call under way, so that a late answer cannot pass for that of newer choices. */
function cancel() {
  running.abort();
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
    const message = failure instanceof Refusal ? failure.message : "The answer was cut short. Try again.";
    complain(step, `That did not work: ${inPageWords(message)}`);
  } else {
    if (step === keyForm) keyForm.querySelector(".error").textContent = "The service refused that key.";
    else awaitingKey = () => attempt(step, status, work);
    keyForm.hidden = false;
    element("key").focus();
  }
}

function complain(step, message) {
  step.querySelector(".error").textContent = message;
  step.querySelector(".error").scrollIntoView({ block: "center" });
}

async function loadPriors(signal) {
  showPriors((await (await call("v1/priors", { signal })).json()).families);
}

function open(chosen, { simulated = false } = {}) {
  if (chosen.name !== file?.name) element("reading-form").reset();
  [file, isExample] = [chosen, simulated];
  element("reading").hidden = simulated;
  inspect();
}

function inspect() {
  columnsStep.hidden = resultStep.hidden = true;
  readingOptions = Object.fromEntries([...new FormData(element("reading-form"))].filter(([, value]) => value));
  element("reading").open = Object.keys(readingOptions).length > 0;
  attempt(fileStep, `Reading ${file.name}…`, async (signal) => {
    await loadPriors(signal);
    const seen = await (await call("v1/tables/inspect", { file, query: readingOptions, signal })).json();
    element("file-name").textContent = file.name;
    element("file-size").textContent = `${seen.row_count.toLocaleString("en")} row${seen.row_count === 1 ? "" : "s"}`;
    element("simulated").hidden = !isExample;
    showTable(seen, file.name);
    reveal(columnsStep);
  });
}

async function loadReport(query, extra, signal) {
  const title = isExample ? "Simulated A/B tests" : [...file.name].slice(0, 200).join("");
  const report = await (await call("v1/report", { file, query: { ...query, ...extra, title }, signal })).text();
  result = { query, report: await showReport(report, onDrop) };
}

function shrink() {
  resultStep.hidden = true;
  const query = { ...readingOptions, ...chosenOptions() };
  attempt(columnsStep, "Fitting the prior and drawing the report…", async (signal) => {
    await loadReport(query, {}, signal);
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
    return `Downloaded: your columns, then the shrunken estimates.${isGuarded ? guarded : ""}`;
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

onSubmit(element("reading-form"), inspect);
onSubmit(columnsStep, shrink);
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
columnsStep.addEventListener("input", () => {
  cancel();
  resultStep.hidden = true;
  refresh();
});
element("download-table").addEventListener("click", downloadTable);
element("download-report").addEventListener("click", () => {
  save(new Blob([result.report], { type: "text/html" }), "report.html");
});

acceptDrops(document, onDrop);
attempt(fileStep, "", loadPriors);
