// The form that confirms the columns and the prior. A column's option holds its place, as names may be empty.

const element = (id) => document.getElementById(id);
const DEFAULT_PRIOR = "point_laplace";
const AUTO = { family: "auto", description: "Fits several families and keeps the best. It takes longer." };

let columns = [];
let priors = [];

export function showPriors(families) {
  // A mixture needs its components listed, which takes the API or the command line.
  priors = [...families.filter(({ family }) => family !== "mixture"), AUTO];
  const chosen = element("prior").value || DEFAULT_PRIOR;
  const label = (family) => (family === DEFAULT_PRIOR ? `${family} (default)` : family);
  element("prior").replaceChildren(...priors.map(({ family }) => new Option(label(family), family)));
  element("prior").value = chosen;
}

/** `seen` is the answer of v1/tables/inspect. */
export function showTable(seen) {
  columns = seen.columns;
  const table = element("preview");
  table.replaceChildren();
  table.createTHead().append(row("th", columns));
  table.createTBody().append(...seen.rows.map((cells) => row("td", cells)));

  for (const id of ["z", "spread", "lower", "upper", "group"]) {
    const options = columns.map((name, place) => new Option(name || "(no name)", place));
    element(id).replaceChildren(new Option(id === "group" ? "No groups" : "Choose a column", ""), ...options);
  }
  if (seen.z !== null) element("z").value = columns.indexOf(seen.z);
  if (seen.s !== null) element("spread").value = columns.indexOf(seen.s);
  const isConstant = seen.s === null && Number(seen.used?.s) > 0;
  const isDerived = seen.used !== null && seen.s === null && !isConstant;
  element("recognised").hidden = element("recognised").disabled = !isDerived;
  element("recognised").textContent = isDerived ? seen.used.s.replace(/^derived from t/, "T") : "";
  element("kind").value = isDerived ? "" : isConstant ? "number" : "s";
  element("number").value = isConstant ? seen.used.s : 1;
  element("log").checked = false;
  element("df").value = "";
  // The service takes the logarithm of a column that it knows for a ratio, asked or not.
  const isLogged = seen.used !== null && seen.used.z !== seen.z;
  element("problem").hidden = !seen.problem && !isLogged;
  element("problem").textContent = seen.problem
    ? "It is not clear from their names which columns to use. Choose the columns below."
    : `${seen.z} is a ratio, so its logarithm is shrunk.`;
  refresh();
}

function row(tag, cells) {
  const line = document.createElement("tr");
  for (const text of cells) line.appendChild(document.createElement(tag)).textContent = text;
  return line;
}

/** Shows the fields that the choices call for, and marks the chosen columns. */
export function refresh() {
  for (const label of document.querySelectorAll("[data-kinds]")) {
    label.hidden = label.control.disabled = !label.dataset.kinds.split(" ").includes(element("kind").value);
  }
  const inUse = ["z", "spread", "lower", "upper"].map(element).filter((select) => !select.disabled);
  for (const cell of element("preview").querySelectorAll("th, td")) {
    cell.classList.toggle("chosen", inUse.some((select) => select.value === String(cell.cellIndex)));
  }
  const prior = priors.find(({ family }) => family === element("prior").value);
  element("prior-description").textContent = prior?.description ?? "";
}

/** The form as the query of v1/tables and v1/report. */
export function chosenOptions() {
  const column = (id) => columns[element(id).value];
  const kind = element("kind").value;
  const query = { z: column("z"), prior: element("prior").value };
  if (kind === "number") query.s = element("number").value;
  else if (kind === "ci") query.ci = `${column("lower")},${column("upper")}`;
  // A leading # keeps a name such as 2024 from being taken for that number.
  else if (kind === "s") query.s = column("spread").replace(/^(?=[-+.\d]|inf|nan)/i, "#");
  else if (kind) query[kind] = column("spread");
  if (element("group").value) query.group_by = column("group");
  if (element("log").checked) query.log = true;
  for (const id of ["mode", "df", "prefix"]) {
    if (element(id).value) query[id] = element(id).value;
  }
  return query;
}
