// Calls to the service. Addresses are relative, so that the page works behind a path prefix.

let key = "";

export function useKey(given) {
  key = given.trim();
}

export class Refusal extends Error {
  constructor(message, { status, field, row, remedies = [] } = {}) {
    super(message);
    Object.assign(this, { status, field, row, remedies });
  }
}

/** The response, or a Refusal whose message is fit to show. With a file the call is a POST. */
export async function call(path, { file, query, accept, signal } = {}) {
  const headers = { ...(key && { Authorization: `Bearer ${key}` }), ...(accept && { Accept: accept }) };
  const address = query ? `${path}?${new URLSearchParams(query)}` : path;
  let response;
  try {
    response = await fetch(address, { method: file ? "POST" : "GET", body: file, headers, signal });
  } catch {
    const orFile = file ? ", or the file has changed since you chose it" : "";
    throw new Refusal(`The service could not be reached${orFile}.`);
  }
  if (response.ok) return response;
  // A proxy's own error page is not JSON.
  const { status } = response;
  const problem = await response.json().catch(() => ({}));
  throw new Refusal(problem.cause ?? problem.detail ?? `The service answered with status ${status}.`, { ...problem, status });
}
