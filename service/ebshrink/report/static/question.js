// The second step: what the table holds, the questions that it can answer, and the chosen one's controls.

import { controlNamed, controls, offerColumns, placesOf, restore, saved, setColumn, setNumber, setText, textOf, wantsNumber } from "./controls.js";
import { withRemedies } from "./remedies.js";

const element = (id) => document.getElementById(id);
const form = element("question-step");
const question = form.elements.question;
const named = (option) => controls.find((each) => each.name === option);
const columnControls = controls.filter((each) => element("columns").contains(each));
const pickedControls = controls.filter((each) => each.dataset.kinds === "picked");
const DEFAULT = { family: "The default", description: "Chosen to suit the rows, and right for most tables." };
const AUTO = { family: "auto", description: "Fits several families and keeps the best. It takes longer." };
const DEFAULT_PREFIX = "eb_";
const FEW_ARMS = 10;
const PARTS = {
  z: "estimates",
  s: "standard errors",
  events: "events",
  trials: "trials",
  exposure: "exposure",
  df: "degrees of freedom",
  sample_size: "sample sizes",
  condition: "conditions",
  design: "read as",
  sheet: "sheet",
};

let priors = [];
// Answers of v1/tables/inspect: for the file as it comes, with that file, and for the columns that are now chosen.
let seen, reading;
// The controls as the first of those left them.
let recognised;

const isChanged = (control) => JSON.stringify(saved(control)) !== JSON.stringify(recognised.get(control));
const hasOwnColumns = () => columnControls.some(isChanged);
const isWide = () => seen.used?.condition !== undefined && element("holds").value === "estimates" && !textOf(named("z"));

export function showPriors(families) {
  if (priors.length) return;
  // A mixture needs its components listed, which takes the API or the command line.
  priors = [...families.filter(({ family }) => family !== "mixture"), AUTO];
  element("family").append(new Option(DEFAULT.family, ""), ...priors.map(({ family }) => new Option(family)));
}

export function showTable(inspected, file) {
  const before = seen && { seen, question: question.value, choices: controls.filter(isChanged).map((each) => [each, saved(each)]) };
  seen = reading = { ...inspected, file };
  element("preview").replaceChildren();
  element("preview").createTHead().append(row("th", seen.columns));
  element("preview").createTBody().append(...seen.rows.map((cells) => row("td", cells)));
  offerColumns(seen);
  showRecognised();

  const isCopy = before && isCopyOf(before.seen);
  const isKept = isCopy && before.choices.map(([control, value]) => restore(control, value)).every(Boolean);
  if (isKept) question.value = before.question;
  else if (isCopy) showRecognised();
  element("kept").hidden = !(isKept && before.choices.length && before.seen.file !== seen.file);
  element("more").open = controls.some((each) => element("more").contains(each) && isChanged(each));
  element("columns").open = Boolean(seen.problem) || hasOwnColumns();
}

function showRecognised() {
  const { used, suggested } = seen;
  for (const each of form.querySelectorAll("option.added")) each.remove();
  form.reset();
  for (const option of ["trials", "exposure"].filter((each) => used?.[each])) {
    element("holds").value = option;
    for (const each of ["events", option]) setColumn(named(each), used[each]);
  }
  setColumn(named("z"), seen.z);
  setColumn(named("s"), seen.s);
  const isConstant = seen.s === null && Number(used?.s) > 0;
  const isDerived = used?.s !== undefined && seen.s === null && !isConstant;
  element("recognised").hidden = element("recognised").disabled = !isDerived;
  element("recognised").textContent = isDerived ? used.s.replace(/^derived from t/, "T") : "";
  element("kind").value = isDerived ? "" : "s";
  if (isConstant) setNumber("s", used.s);

  named("z").options[0].text = used?.condition ? `${used.z}, in every condition` : named("z").dataset.columns;
  element("wide").textContent = `As recognised: ${used?.condition}`;
  element("layout").value = used?.condition ? "wide" : suggested.condition ? "long" : "picked";
  for (const option of ["arm", "experiment", "total", "id", "condition", "group_by"]) setText(named(option), suggested[option] ?? "");
  offerArms();
  question.value = suggested.control ? "ship" : used?.design ? "varies" : "changed";
  recognised = new Map(controls.map((control) => [control, saved(control)]));
}

/** Whether this file is the earlier one, mended: most of its first cells are the same, or its names are. */
function isCopyOf(earlier) {
  // Short cells, such as 0 and 1, are in every file.
  const [cells, earlierCells] = [[...new Set(seen.rows.flat())].filter((cell) => cell.length > 2), new Set(earlier.rows.flat())];
  const names = ({ file, columns }) => JSON.stringify([file.name, columns]);
  return 3 * cells.filter((cell) => earlierCells.has(cell)).length > 2 * cells.length || names(seen) === names(earlier);
}

function row(tag, cells) {
  const line = document.createElement("tr");
  for (const text of cells) line.appendChild(document.createElement(tag)).textContent = text;
  return line;
}

/** Says what the service makes of the columns. `again` is called when a remedy has changed them. */
export function showReading(inspected, again) {
  reading = inspected;
  const parts = Object.entries(PARTS).filter(([part]) => reading.used?.[part]);
  const words = parts.map(([part, title]) => [`${title} `, Object.assign(document.createElement("strong"), { textContent: reading.used[part] }), "; "]);
  element("used").replaceChildren(hasOwnColumns() ? "Using: " : "Recognised: ", ...words.flat().slice(0, -1), ".");
  if (reading.problem) {
    // The columns are in view, and so are the controls that choose them.
    const cause = reading.cause.split(". The columns are")[0];
    const ready = reading.remedies.filter(({ options }) => !Object.values(options).includes(null));
    element("problem").replaceChildren(...withRemedies(`Choose the columns below: ${cause}`, ready, again));
  }
  refresh();
}

/** Makes the choices under which an option's control is shown. */
export function makeRoomFor(option) {
  if (!seen || kinds().includes("picked")) return;
  if (["trials", "exposure"].includes(option)) element("holds").value = option;
  if (option === "z") element("holds").value = "estimates";
  if ([...element("kind").options].some(({ value }) => value === option)) element("kind").value = option;
  refresh();
}

function possibleQuestions() {
  if (isWide()) return ["shared"];
  const areEstimates = element("holds").value === "estimates";
  // A column that could name arms or conditions. In one experiment, no arm repeats.
  const labels = [...seen.labels.keys()].filter((place) => seen.labels[place].length > 1 && !seen.are_numbers[place]);
  const repeats = labels.some((place) => seen.repeats[place]);
  const isOffered = {
    total: areEstimates || seen.suggested.control,
    ship: seen.suggested.arm || repeats || (labels.length && seen.row_count <= FEW_ARMS),
    shared: areEstimates && (repeats || seen.suggested.condition || seen.problem || seen.are_numbers.filter(Boolean).length > 3),
  };
  return [...question].map(({ value }) => value).filter((each) => !(each in isOffered) || isOffered[each]);
}

/** What the choices so far call for. */
function kinds() {
  const [holds, asked] = [element("holds").value, question.value];
  const layout = asked === "shared" && element("layout").value;
  const areArms = asked === "ship" || (seen.suggested.control && ["total", "varies"].includes(asked));
  const model = layout ? "joint" : areArms ? "arms" : holds === "estimates" ? "alone" : `rates-of-${holds}`;
  const areShares = areArms ? named("relative").checked || holds === "trials" : holds === "trials";
  const own = {
    "one-estimate": layout !== "picked",
    apart: !layout,
    rows: !layout && !areArms,
    [element("kind").value]: holds === "estimates",
    ratios: !areArms && layout !== "picked" && Boolean(reading.used?.z?.startsWith("log(")) && reading.used.z !== reading.z,
    shares: areShares,
    contrasts: layout && named("contrasts").value,
  };
  const numbers = controls.filter(wantsNumber).map(({ name }) => `one-${name}`);
  return [holds, asked, layout, model, ...numbers, ...Object.keys(own).filter((kind) => own[kind])];
}

/** Shows the questions, controls, outputs and notes that the choices call for, and marks the chosen columns. */
export function refresh() {
  if (seen.used?.condition) {
    // Its conditions' errors go with all of their estimates, and one column of estimates needs its own.
    element("recognised").disabled = !isWide();
    element("kind").value = isWide() ? "" : element("kind").value || "s";
  }
  element("wide").hidden = element("wide").disabled = !isWide();
  if (!isWide() && element("layout").value === "wide") [element("layout").value, question.value] = ["picked", "changed"];
  const possible = possibleQuestions();
  for (const each of question) each.closest("label").hidden = !possible.includes(each.value);
  if (!possible.includes(question.value)) question.value = possible[0];

  const current = kinds();
  for (const part of document.querySelectorAll("[data-kinds]")) {
    const isEmpty = part.matches(".picks") && !part.querySelector("input");
    part.hidden = isEmpty || !part.dataset.kinds.split(" ").some((kind) => current.includes(kind));
  }
  for (const control of controls) control.disabled = Boolean(control.closest("[data-kinds][hidden]"));
  const chosen = controls.filter((each) => !each.disabled).flatMap(placesOf);
  for (const cell of element("preview").querySelectorAll("th, td")) cell.classList.toggle("chosen", chosen.includes(cell.cellIndex));

  const isPicked = current.includes("picked");
  element("used").hidden = isPicked || !reading.used;
  const pairs = reading.used?.condition ? `The standard errors are ${reading.used.s}.` : (reading.cause ?? "");
  element("paired").textContent = placesOf(pickedControls[0]).length > 1 ? pairs.replace(/^s: lists/, "That is") : "";
  element("problem").hidden = isPicked || !reading.problem;
  element("prior-description").textContent = (priors.find(({ family }) => family === element("family").value) ?? DEFAULT).description;
  const arePoints = current.includes("arms") && !named("relative").checked;
  const unit = current.includes("ratios") ? ", as a ratio" : !current.includes("shares") ? "" : arePoints ? ", in points" : ", in %";
  for (const each of form.querySelectorAll(".unit")) each.textContent = unit;
  named("reference").placeholder = current.includes("alone") ? "No effect" : "The average rate";
  const [min, max] = current.includes("ratios") ? [1e-300, ""] : current.includes("rates-of-trials") ? [0, 100] : ["", ""];
  for (const each of form.querySelectorAll("[name=reference], [name=threshold]")) Object.assign(each, { min, max });
  for (const [option, least] of [["z", 2], ["id", 1]]) requirePicks(form.querySelector(`.picks[name=${option}]`), least);
  offerArms();
  nameOutputs(current);
}

function requirePicks(control, least) {
  const isShort = placesOf(control).length < least;
  control.querySelector("input")?.setCustomValidity(isShort ? `Pick at least ${least === 1 ? "one column" : "two columns"}.` : "");
}

function offerArms() {
  const [control, arms] = [named("control"), seen.labels[placesOf(named("arm"))[0]] ?? []];
  const chosen = [control.value, seen.suggested.control].find((each) => arms.includes(each));
  control.replaceChildren(new Option("Choose an arm", ""), ...arms.map((each) => new Option(each, each, false, each === chosen)));
}

const shownOutputs = () => [...element("outputs").children].filter((entry) => !entry.hidden);
const outputs = () => shownOutputs().map(({ dataset }) => dataset.output);
const clashes = (prefix) => outputs().map((name) => prefix + name).filter((name) => seen.columns.includes(name));

/** Unless one is typed, the first of eb_, eb2_, … that the table's own columns leave free. */
function prefix() {
  let free = DEFAULT_PREFIX;
  for (let count = 2; clashes(free).length; count++) free = `eb${count}_`;
  return named("prefix").value || free;
}

function nameOutputs(current) {
  const [start, end] = [prefix(), current.includes("wide") || current.includes("picked") ? "_*" : ""];
  for (const entry of element("outputs").children) entry.querySelector("dt").textContent = start + entry.dataset.output + end;
  const mark = shownOutputs().find(({ dataset }) => "marks" in dataset)?.querySelector("dt").textContent;
  element("finding").textContent = `The table has every row, with its best estimate.${mark ? ` ${mark} marks the rows of the answer.` : ""}`;

  const [taken] = clashes(named("prefix").value || DEFAULT_PREFIX);
  const remedy = named("prefix").value ? "Choose another start for the new names" : `The new names will start with ${start}`;
  element("clash").hidden = !taken;
  element("clash").textContent = `The table already has a column ${taken}. ${remedy}.`;
  named("prefix").setCustomValidity(clashes(start).length ? `${remedy}.` : "");
}

function queryOf(some) {
  const query = {};
  for (const control of some.filter((each) => each.name && !each.disabled)) {
    const text = textOf(control) || control.dataset.blank;
    if (text) query[control.name] = control.name in query ? `${query[control.name]},${text}` : text;
  }
  return query;
}

/** Columns that are as they were recognised are left to the service, which knows more of them than their names. */
export const chosenColumns = () => queryOf(kinds().includes("picked") ? pickedControls : hasOwnColumns() ? columnControls : []);

/** The form as the query of v1/tables and v1/report. */
export function chosenOptions() {
  const current = kinds();
  const query = { ...chosenColumns(), ...queryOf(controls.filter((each) => !columnControls.includes(each))) };
  for (const option of ["reference", "threshold"].filter((each) => each in query)) {
    if (current.includes("ratios")) query[option] = Math.log(query[option]);
    if (current.includes("shares")) query[option] = Number((query[option] / 100).toPrecision(15));
  }
  if (current.includes("ratios") && "threshold" in query) {
    query.ratio_threshold = controlNamed("threshold").value;
    delete query.threshold;
  }
  if (current.includes("varies")) query.population = true;
  return { ...query, prefix: prefix(), outputs: outputs().join(",") };
}

// A lift that was typed in points is not the same in per cent.
named("relative").addEventListener("input", () => (controlNamed("threshold").value = ""));

// A field that is wrong cannot say so from inside a closed fold.
form.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
