// The form's controls, each of which sets the option of its name. A column goes by its place, as names may be empty.

const ONE_NUMBER = "number";
const OWN_ERROR = "s";
export const controls = [...document.querySelectorAll("#question-step :is(select, input:not([type=radio]), .picks)")];
const readingControls = [...document.getElementById("reading-form").elements];
let columns = [];
let turns = 0;

const isPicks = (control) => control.matches(".picks");
const boxes = (control) => [...control.querySelectorAll("input")];
export const isColumn = (control) => "columns" in control.dataset;
export const wantsNumber = (control) => isColumn(control) && control.value === ONE_NUMBER;

/** The one in use, if there are several. */
export function controlNamed(option) {
  const own = [...readingControls, ...controls].filter((each) => each.name === option);
  return own.find((each) => !each.disabled) ?? own[0];
}

export function labelOf(control) {
  return (isPicks(control) ? control.querySelector("legend") : control.labels[0].querySelector("span")).textContent;
}

export function offerColumns(seen) {
  columns = seen.columns;
  const all = columns.map((name, place) => [name || "(no name)", place]);
  const offered = {
    numbers: all.filter(([, place]) => seen.are_numbers[place]),
    groups: all.filter(([, place]) => seen.repeats[place]),
    covariates: [...all, ["(the standard error)", OWN_ERROR]],
  };
  for (const control of controls) {
    if (isPicks(control)) control.querySelector("div").replaceChildren(...(offered[control.dataset.of] ?? all).map(box));
    if (!isColumn(control)) continue;
    const number = "orNumber" in control.dataset ? [["One number for all", ONE_NUMBER]] : [];
    control.replaceChildren(...[[control.dataset.columns, ""], ...all, ...number].map((each) => new Option(...each)));
  }
}

function box([name, value]) {
  const label = document.createElement("label");
  const input = Object.assign(document.createElement("input"), { type: "checkbox", value });
  // Lists are in the order of picking, which pairs estimates with their errors.
  input.addEventListener("click", () => (input.dataset.turn = turns++));
  label.append(input, name);
  return label;
}

/** The places of the columns that it has chosen. */
export function placesOf(control) {
  const values = isPicks(control) ? boxes(control).filter((each) => each.checked) : isColumn(control) ? [control] : [];
  return values.map(({ value }) => parseInt(value)).filter(Number.isInteger);
}

/** By position if the name could be taken for another column, a number, a list or a pattern. */
function typed(place) {
  const name = columns[place];
  const isClear = /^(?!inf|nan|s$)\p{L}[^,"*]*$/iu.test(name) && columns.indexOf(name) === columns.lastIndexOf(name);
  return isClear ? name : `@${Number(place) + 1}`;
}

const placeOf = (text) => (/^@\d+$/.test(text) ? text.slice(1) - 1 : columns.findIndex((name) => name.trim() === text.trim()));

/** As its option takes it. It is empty where nothing is chosen. */
export function textOf(control) {
  if (isPicks(control)) {
    const chosen = boxes(control).filter((each) => each.checked).sort((one, other) => one.dataset.turn - other.dataset.turn);
    return chosen.map(({ value, dataset }) => (value === OWN_ERROR ? value : typed(value) + (dataset.suffix ?? ""))).join(",");
  }
  if (isColumn(control)) return placesOf(control).map(typed).join();
  return control.type === "checkbox" ? (control.checked ? "true" : "") : control.value;
}

/** The inverse. A list of choices gains one that it lacks, under this `name`. False if the table lacks a column. */
export function setText(control, text, name = text) {
  if (isPicks(control)) {
    const items = text.split(",").filter(Boolean).map((each) => each.match(/^(.*?)(:label)?$/s));
    const values = items.map(([, column]) => String(column === OWN_ERROR ? column : placeOf(column)));
    for (const each of boxes(control)) {
      each.checked = values.includes(each.value);
      each.dataset.turn = values.indexOf(each.value) - values.length;
      each.dataset.suffix = items[values.indexOf(each.value)]?.[2] ?? "";
    }
    return !values.includes("-1");
  }
  if (isColumn(control)) {
    control.selectedIndex = text ? placeOf(text) + 1 : 0;
    return !text || control.selectedIndex > 0;
  }
  if (control.options && ![...control.options].some(({ value }) => value === text)) control.add(Object.assign(new Option(name, text), { className: "added" }));
  control[control.type === "checkbox" ? "checked" : "value"] = text;
  return true;
}

export function setColumn(control, name) {
  control.selectedIndex = columns.indexOf(name) + 1;
}

/** For an option that takes a column or one number. */
export function setNumber(option, text) {
  const [list, number] = controls.filter((each) => each.name === option && !isPicks(each));
  [list.value, number.value] = [ONE_NUMBER, text];
}

export const saved = (control) => (wantsNumber(control) ? { isNumber: true } : { text: textOf(control) });

export function restore(control, { isNumber, text }) {
  if (isNumber) control.value = ONE_NUMBER;
  return isNumber || setText(control, text);
}
