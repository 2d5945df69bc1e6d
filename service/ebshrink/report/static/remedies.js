// The service's remedies, as buttons that carry them out.

import { controlNamed, controls, isColumn, setNumber, setText } from "./controls.js";
import { makeRoomFor, refresh } from "./question.js";

const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

/** Null if the page lacks one of its options. `again` is called once nothing is left for the user to choose. */
export function remedyButton({ purpose, options }, again) {
  if (!Object.keys(options).every(controlNamed)) return null;
  const open = Object.keys(options).filter((option) => options[option] === null);
  const button = Object.assign(document.createElement("button"), { type: "button" });
  button.textContent = capitalised(purpose) + (open.length ? "…" : "");
  button.addEventListener("click", () => {
    for (const [option, value] of Object.entries(options)) set(option, value, button.textContent);
    if (!open.length) return again();
    const control = controlNamed(open[0]);
    control.scrollIntoView({ block: "center" });
    (control.querySelector("input") ?? control).focus();
  });
  return button;
}

function set(option, value, name) {
  makeRoomFor(option);
  const control = controlNamed(option);
  if (value === null || !controls.includes(control)) control.closest("details")?.setAttribute("open", "");
  if (value === null) return;
  if (option === "ci") {
    for (const [end, list] of controls.filter((each) => each.name === option).entries()) setText(list, value.split(",")[end] ?? "");
  } else if (isColumn(control) && Number.isFinite(Number(value))) {
    setNumber(option, value);
  } else {
    setText(control, value, name);
  }
  if (controls.includes(control)) refresh();
}

/** The nodes of a message. */
export function withRemedies(cause, remedies, again) {
  const buttons = Object.assign(document.createElement("div"), { className: "actions remedies" });
  buttons.append(...remedies.map((each) => remedyButton(each, again)).filter(Boolean));
  return [cause.replace(/\.?$/, "."), ...(buttons.children.length ? [buttons] : [])];
}
