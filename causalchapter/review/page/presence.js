// Tells the server which lecture this tab has open, and learns who else has.

import { requestJson } from "./api.js";

const REPORT_INTERVAL_MS = 20_000;
const RETRY_INTERVAL_MS = 3_000;

let reportTimer;
let reportedView;

/** `view` has `lectureId` and `showViewers` if it shows a lecture. */
export async function reportPresence(view) {
  reportedView = view;
  clearTimeout(reportTimer);
  let delayMs = REPORT_INTERVAL_MS;
  try {
    const { viewers } = await requestJson("presence", {}, { body: { id: view?.lectureId ?? null }, keepalive: true });
    view?.showViewers?.(viewers);
  } catch (error) {
    if (error.isUnreachable) delayMs = RETRY_INTERVAL_MS;
  }
  if (view?.lectureId && view === reportedView) reportTimer = setTimeout(() => reportPresence(view), delayMs);
}
