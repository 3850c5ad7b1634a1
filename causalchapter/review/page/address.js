// The page's state is in the URL's fragment, so a reload or a shared link shows the same view.

const FILTER_NAMES = ["course", "state", "order"];

export const readParameters = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** The list's filters, which every view keeps. */
export function readFilters() {
  return Object.fromEntries(Object.entries(readParameters()).filter(([name]) => FILTER_NAMES.includes(name)));
}

/** A link with the current filters. It omits the parameters whose value is empty. */
export function buildLink(parameters = {}) {
  const entries = Object.entries({ ...readFilters(), ...parameters }).filter(([, value]) => value);
  return `#${new URLSearchParams(entries)}`;
}

export const buildLectureLink = (id, timeS = 0) => buildLink({ id, t: Number(timeS.toFixed(2)) });
