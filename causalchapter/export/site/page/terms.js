// Splits text into the terms of the search index, as `split_terms` in search_index.py does.

export const UNSPACED_CHARACTERS = "\\u0e00-\\u0eff\\u3040-\\u30ff\\u3400-\\u9fff";
const UNSPACED_RUN_PATTERN = new RegExp(`[${UNSPACED_CHARACTERS}]+`, "g");
const MIN_PREFIX_LENGTH = 4;

export function splitTerms(text) {
  return text.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f]/g, "").normalize("NFC")
    .replaceAll("ß", "ss").replaceAll("ς", "σ").replace(/[^\p{L}\p{M}\p{N}]/gu, " ")
    .replace(UNSPACED_RUN_PATTERN, (run) => ` ${Array.from(run, (_, index) => run.slice(index, index + 2)).join(" ")} `)
    .split(" ").filter(Boolean);
}

/** A word of a query. It also matches the words that start with it and, if it ends in "s", its singular. */
export class QueryTerm {
  constructor(text) {
    this.text = text;
    const isLongWord = text.length >= MIN_PREFIX_LENGTH && !/\d$/.test(text);
    this.isPrefix = isLongWord || text.search(UNSPACED_RUN_PATTERN) === 0;
    this.singular = isLongWord && /[^s]s$/.test(text) ? text.slice(0, -1) : text;
  }

  matchesTerm(term) {
    return term === this.singular || (this.isPrefix && term.startsWith(this.text));
  }
}

export const parseQuery = (query) => [...new Set(splitTerms(query))].map((text) => new QueryTerm(text));
