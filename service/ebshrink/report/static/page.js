// The three steps. Users' text reaches the page only as text, and the report only in a frame without scripts.

import { chosenOptions, refresh, showPriors, showTable } from "./columns.js";
import { exampleFile } from "./example.js";
import { call, Refusal, useKey } from "./service.js";

const element = (id) => document.getElementById(id);
const [keyForm, fileStep, columnsStep, resultStep] = ["key-form", "file-step", "columns-step", "result-step"].map(element);
const OUTPUTS = "mean,sd,lower,upper,null_probability,lfsr,s_value,sparse_estimate";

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
    step.querySelector(".error").textContent = `That did not work: ${message}`;
    step.querySelector(".error").scrollIntoView({ block: "nearest" });
  } else {
    if (step === keyForm) keyForm.querySelector(".error").textContent = "The service refused that key.";
    else awaitingKey = () => attempt(step, status, work);
    keyForm.hidden = false;
    element("key").focus();
  }
}

async function loadPriors(signal) {
  showPriors((await (await call("v1/priors", { signal })).json()).families);
}

function open(chosen, { simulated = false } = {}) {
  [file, isExample] = [chosen, simulated];
  element("reading-form").reset();
  element("reading").hidden = simulated;
  inspect();
}

function inspect() {
  columnsStep.hidden = resultStep.hidden = true;
  readingOptions = Object.fromEntries([...new FormData(element("reading-form"))].filter(([, value]) => value));
  attempt(fileStep, `Reading ${file.name}…`, async (signal) => {
    await loadPriors(signal);
    const seen = await (await call("v1/tables/inspect", { file, query: readingOptions, signal })).json();
    element("file-name").textContent = file.name;
    element("file-size").textContent = `${seen.row_count.toLocaleString("en")} row${seen.row_count === 1 ? "" : "s"}`;
    element("simulated").hidden = !isExample;
    showTable(seen);
    reveal(columnsStep);
  });
}

function shrink() {
  resultStep.hidden = true;
  const query = { ...readingOptions, ...chosenOptions(), outputs: OUTPUTS };
  const title = isExample ? "Simulated A/B tests" : [...file.name].slice(0, 200).join("");
  attempt(columnsStep, "Fitting the prior and drawing the report…", async (signal) => {
    const report = await (await call("v1/report", { file, query: { ...query, title }, signal })).text();
    result = { query, report };
    element("report").srcdoc = report;
    reveal(resultStep);
  });
}

function downloadTable() {
  const request = { file, query: result.query, accept: element("format").value };
  attempt(resultStep, "Writing the table…", async (signal) => {
    const response = await call("v1/tables", { ...request, signal });
    const [extension] = response.headers.get("Content-Disposition").match(/\.\w+(?="$)/);
    save(await response.blob(), `shrunk${extension}`);
    const { warnings } = JSON.parse(response.headers.get("Ebshrink-Summary"));
    const guarded = warnings.find(({ code }) => code === "formulas_guarded");
    return `Downloaded: your columns, then the shrunken estimates. ${guarded?.message ?? ""}`;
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

/** A file that is dropped beside the box, or on the report, is taken too. */
function acceptDrops(target) {
  target.addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.add("dragging");
  });
  target.addEventListener("dragleave", () => document.body.classList.remove("dragging"));
  target.addEventListener("drop", (event) => {
    const { files } = event.dataTransfer;
    if (!files.length) return;
    event.preventDefault();
    document.body.classList.remove("dragging");
    if (files.length === 1) open(files[0]);
    else fileStep.querySelector(".error").textContent = "Drop one file at a time.";
  });
}

acceptDrops(document);
element("report").addEventListener("load", ({ target: frame }) => {
  const { body } = frame.contentDocument;
  acceptDrops(frame.contentDocument);
  new ResizeObserver(() => (frame.style.height = `${body.offsetHeight + 1}px`)).observe(body);
  frame.style.height = `${body.offsetHeight + 1}px`;
  if (!resultStep.hidden) resultStep.scrollIntoView();
});

attempt(fileStep, "", loadPriors);
