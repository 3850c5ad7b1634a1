// Requests to the review server.

const REQUEST_TIMEOUT_MS = 30_000;
/** Tells the server which tab has a lecture open. */
const TAB_ID = crypto.getRandomValues(new Uint32Array(2)).join("-");

/** Dispatches "response" whenever the server has answered a request. */
export const serverEvents = new EventTarget();

export const buildUrl = (path, query = {}) => `${path}?${new URLSearchParams(query)}`;

/**
 * `options` are those of `fetch`, except that `body` is sent as JSON. On failure, it throws an error with the
 * server's `message` and other `details`, or with `isUnreachable`.
 */
export async function requestJson(path, query, { body, ...options } = {}) {
  let response;
  let data;
  try {
    response = await fetch(buildUrl(`api/${path}`, { ...query, tab: TAB_ID }), {
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
      ...(body && { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } }),
      ...options,
    });
    data = await response.json(); // A proxy's error page is not JSON.
  } catch {
    throw Object.assign(new Error("the review server does not respond"), { isUnreachable: true, details: {} });
  }
  if (!response.ok) throw Object.assign(new Error(data.error), { details: data });
  serverEvents.dispatchEvent(new Event("response"));
  return data;
}
