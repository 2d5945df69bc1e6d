// Calls to the service. Addresses are relative, so that the page works behind a path prefix.

let key = "";

export function useKey(given) {
  key = given.trim();
}

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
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
  const { detail } = await response.json().catch(() => ({}));
  throw new Refusal(detail ?? `The service answered with status ${response.status}.`, response.status);
}
