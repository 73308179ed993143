// Mark the text that is searched for, without touching the nodes that hold it.
// It folds text as _model/search.py does.

const JSON_GAP = /(?<=[{[,:]) | (?=[}\]])|(?<=":)|(?<=,)(?=")/;
const LETTER = /\P{M}[\p{M}\u1160-\u11ff]*/gu; // With its accents, or with the rest of a Korean syllable.
const ESCAPE = /\\u[\da-fA-F]{4}|\\["\\/nrt]/g;
const ESCAPE_OR_LETTER = new RegExp(`${ESCAPE.source}|${LETTER.source}`, "gu");

function fold(text) {
  const lower = text.normalize("NFKC").toLowerCase().toUpperCase().toLowerCase().normalize("NFKC");
  return lower
    .replaceAll("ς", "σ")
    .replaceAll("i\u0307", "i")
    .replace(/[‘’‚‛ʼ‹›]/g, "'")
    .replace(/[“”„‟«»「」『』〝〞〟]/g, '"')
    .replace(/[‐‒–—−]/g, "-")
    .replace(/[\u00ad\u200b-\u200d\u2060\ufe0f\ufeff]/g, "");
}

function unescaped(text) {
  return text.replace(ESCAPE, (escape) => JSON.parse(`"${escape}"`));
}

function patternOf(wanted) {
  const phrases = fold(wanted).trim().replace(/\s+/g, " ").split(JSON_GAP);
  const literal = (phrase) => phrase.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replaceAll(" ", "\\s+");
  return new RegExp(phrases.map(literal).join("\\s*"), "g");
}

// Where in a text the pattern matches, once `read` has been applied to each of its letters.
function* matches(text, pattern, letters, read) {
  if (read(text).search(pattern) < 0) return;
  let folded = "";
  const origins = []; // For each unit of `folded`, the start and the end of its letter.
  for (const { index, 0: letter } of text.matchAll(letters)) {
    folded += read(letter);
    while (origins.length < folded.length) origins.push([index, index + letter.length]);
  }
  for (const { index, 0: match } of folded.matchAll(pattern)) {
    yield [origins[index][0], origins[index + match.length - 1][1]];
  }
}

export function highlight() {
  const wanted = new URL(location).searchParams.get("search") ?? "";
  if (!fold(wanted).trim() || !CSS.highlights) return;
  const pattern = patternOf(wanted);
  const found = new Highlight();
  const texts = document.createTreeWalker(document.getElementById("page"), NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const node = texts.currentNode;
    let places = [...matches(node.data, pattern, LETTER, fold)];
    if (!places.length && node.data.includes("\\")) {
      places = [...matches(node.data, pattern, ESCAPE_OR_LETTER, (text) => fold(unescaped(text)))];
    }
    for (const [startOffset, endOffset] of places) {
      found.add(new StaticRange({ startContainer: node, startOffset, endContainer: node, endOffset }));
    }
  }
  CSS.highlights.set("found", found);
}
