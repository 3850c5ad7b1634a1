// Ranks the chapters that contain every word of a query, by BM25. search_index.py describes the postings.

import { catalog, loadData, totalChapterCount } from "./data.js";

/** A longer word or a singular counts this much, relative to the word as it was typed. */
const INEXACT_MATCH_FACTOR = 0.7;

/** Returns the matches' chapter numbers, best first, and those of `queryTerms` that no chapter in `course` has. */
export async function searchChapters(queryTerms, course) {
  const firstNumber = course?.firstChapterNumber ?? 0;
  const endNumber = course?.endChapterNumber ?? totalChapterCount;
  const termScores = await Promise.all(queryTerms.map(scoreQueryTerm));
  const matches = [];
  for (let number = firstNumber; number < endNumber; number++) {
    if (termScores.every((scores) => scores[number])) {
      matches.push({ number, score: termScores.reduce((total, scores) => total + scores[number], 0) });
    }
  }
  return {
    chapterNumbers: matches.sort((first, second) => second.score - first.score).map((match) => match.number),
    missingTerms: queryTerms.filter((_, index) => !termScores[index].subarray(firstNumber, endNumber).some(Boolean)),
  };
}

/** Returns a score for each chapter, which is 0 if the chapter lacks the term. */
async function scoreQueryTerm(queryTerm) {
  const scores = new Float32Array(totalChapterCount);
  const shards = await Promise.all(listShardUrls(queryTerm).map(loadData));
  let matchCount = 0;
  for (const [term, postings] of shards.flat()) {
    if (!queryTerm.matchesTerm(term)) continue;
    const factor = term === queryTerm.text ? 1 : INEXACT_MATCH_FACTOR;
    let number = 0;
    for (const posting of postings) {
      number += Math.floor(posting / catalog.weight_level_count);
      if (!scores[number]) matchCount++;
      scores[number] = Math.max(scores[number], factor * (posting % catalog.weight_level_count));
    }
  }
  const inverseFrequency = Math.log(1 + (totalChapterCount - matchCount + 0.5) / (matchCount + 0.5));
  return scores.map((score) => score * inverseFrequency);
}

/** A shard has the terms from its first one up to the next shard's. */
function listShardUrls({ text, singular, isPrefix }) {
  const containsTerm = (index, term) => catalog.shards[index][0] <= term && !(catalog.shards[index + 1]?.[0] <= term);
  return catalog.shards
    .filter(([firstTerm], index) => containsTerm(index, text) || containsTerm(index, singular) || (isPrefix && firstTerm.startsWith(text)))
    .map(([, url]) => url);
}
