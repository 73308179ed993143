// Mark the text that is searched for, without touching the nodes that hold it.

export function highlight() {
  const wanted = new URL(location).searchParams.get("search");
  if (!wanted || !CSS.highlights) return;
  const pattern = new RegExp(wanted.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi");
  const found = new Highlight();
  const texts = document.createTreeWalker(document.getElementById("page"), NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const node = texts.currentNode;
    for (const { index, 0: match } of node.data.matchAll(pattern)) {
      const ends = { startContainer: node, startOffset: index, endContainer: node, endOffset: index + match.length };
      found.add(new StaticRange(ends));
    }
  }
  CSS.highlights.set("found", found);
}
