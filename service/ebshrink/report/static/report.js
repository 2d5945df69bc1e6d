// The report, in a frame that runs no script and is as tall as its content.

import { acceptDrops } from "./drops.js";

const frame = document.getElementById("report");
export const fitFrame = () => (frame.style.height = `${frame.contentDocument.body.offsetHeight + 1}px`);

/** Resolves, once it has loaded, to the report as it is to be saved: without advice that only this page can follow. */
export async function showReport(html, { onDrop, buttonFor, save }) {
  const report = new DOMParser().parseFromString(html, "text/html");
  const labels = [...report.querySelectorAll("tr[data-group]")].map((row) => row.dataset.group);
  document.getElementById("groups").replaceChildren(...labels.map((label) => new Option(label)));
  document.getElementById("group-form").hidden = !labels.length;
  document.getElementById("group").value = "";

  frame.srcdoc = html;
  await new Promise((resolve) => frame.addEventListener("load", resolve, { once: true }));
  const shown = frame.contentDocument;
  for (const place of shown.querySelectorAll(".remedy")) {
    const button = buttonFor({ purpose: place.dataset.purpose, options: JSON.parse(place.dataset.options) });
    place.replaceChildren(...(button ? [document.createElement("br"), button] : []));
  }
  // The frame itself may not download.
  shown.querySelector("a.download")?.addEventListener("click", (event) => {
    event.preventDefault();
    const bytes = Uint8Array.from(atob(event.target.href.split(",")[1]), (each) => each.charCodeAt(0));
    save(new Blob([bytes], { type: "text/csv" }), event.target.download);
  });
  acceptDrops(shown, onDrop);
  new ResizeObserver(fitFrame).observe(shown.body);

  for (const place of report.querySelectorAll(".remedy")) place.remove();
  return `<!doctype html>\n${report.documentElement.outerHTML}`;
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
