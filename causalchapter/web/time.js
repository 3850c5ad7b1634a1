// Times in seconds from the start of a recording.

/** Times are stored with limited precision, so those this close are equal. */
export const TIME_TOLERANCE_S = 0.01;

export function formatTime(timeS) {
  const hours = Math.floor(timeS / 3600);
  const minutes = Math.floor((timeS / 60) % 60);
  const seconds = Math.floor(timeS % 60);
  const padNumber = (number) => String(number).padStart(2, "0");
  return hours ? `${hours}:${padNumber(minutes)}:${padNumber(seconds)}` : `${minutes}:${padNumber(seconds)}`;
}

/** Parses "1:02:03", "62:03.5" or "3723". Returns null for any other text. */
export function parseTime(text) {
  const normalized = text.normalize("NFKC").trim().replace(",", ".");
  if (!/^\d+(:[0-5]?\d){0,2}(\.\d+)?$/.test(normalized)) return null;
  return normalized.split(":").reduce((totalS, part) => 60 * totalS + Number(part), 0);
}

/** The index of the last of the sorted `items` that has started at `timeS`, or 0 if none has. */
export function findIndexAtTime(items, timeS) {
  return Math.max(0, items.findLastIndex((item) => item.start_s <= timeS + TIME_TOLERANCE_S));
}
