// The report, in a frame that runs no script and is as tall as its content.

import { acceptDrops } from "./drops.js";
import { inPageWords } from "./wording.js";

const frame = document.getElementById("report");
export const fitFrame = () => (frame.style.height = `${frame.contentDocument.body.offsetHeight + 1}px`);

/** Resolves, once it has loaded, to the report as it is shown. */
export async function showReport(html, onDrop) {
  const report = new DOMParser().parseFromString(html, "text/html");
  for (const message of report.querySelectorAll(".message")) message.textContent = inPageWords(message.textContent);

  const labels = [...report.querySelectorAll("tr[data-group]")].map((row) => row.dataset.group);
  document.getElementById("groups").replaceChildren(...labels.map((label) => new Option(label)));
  document.getElementById("group-form").hidden = !labels.length;
  document.getElementById("group").value = "";

  frame.srcdoc = `<!doctype html>\n${report.documentElement.outerHTML}`;
  await new Promise((resolve) => frame.addEventListener("load", resolve, { once: true }));
  acceptDrops(frame.contentDocument, onDrop);
  new ResizeObserver(fitFrame).observe(frame.contentDocument.body);
  return frame.srcdoc;
}

/** False if the report does not have this group in full. */
export function openGroup(label) {
  const group = [...frame.contentDocument.querySelectorAll(".group")].find(({ dataset }) => dataset.group === label);
  if (!group) return false;
  group.open = true;
  fitFrame();
  group.scrollIntoView();
  return true;
}
