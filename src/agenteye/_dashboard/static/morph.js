// Change an element to match a fresh copy. Nodes stay, and with them focus, selected text and scrolling.

// An element with `data-keep` is left alone.
export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (!old.hasAttribute("data-keep") && !old.isEqualNode(fresh)) {
    morphAttributes(old, fresh);
    morphChildren(old, fresh);
  }
}

// Whether a menu or a fold is open is for the reader to say.
function morphAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

// Children with an id are matched by it, and the others in order.
export function morphChildren(old, fresh) {
  const spare = Map.groupBy(old.childNodes, keyOf);
  const children = [...fresh.childNodes].map((child) => {
    const match = spare.get(keyOf(child))?.shift();
    if (match) morph(match, child);
    return match ?? child;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();

  // Moving an element would take the focus from it, so white space moves instead.
  const isText = (node) => node?.nodeType === Node.TEXT_NODE;
  let next = old.firstChild;
  for (const child of children) {
    if (!isText(child) && child.parentNode === old) {
      while (next !== child && isText(next)) {
        const skipped = next;
        next = next.nextSibling;
        skipped.remove();
      }
    }
    if (child === next) next = next.nextSibling;
    else old.insertBefore(child, next);
  }
}

function keyOf(node) {
  return node.nodeName + (node.getAttribute?.("id") ?? "");
}
