"""The browser marks what the store's search finds."""

import json
from urllib.parse import quote

from tests.dashboard.awkward import Script
from tests.searches import FOUND, NOT_FOUND

MARK = """async ([search, text]) => {
  const module = document.querySelector("script[type=module]").src.replace("main.js", "highlight.js");
  const { highlight } = await import(module);
  history.replaceState(null, "", "?search=" + search);
  const node = document.getElementById("page").appendChild(new Text(text));
  highlight();
  const ranges = [...CSS.highlights.get("found")].filter((range) => range.startContainer === node);
  return ranges.map((range) => text.slice(range.startOffset, range.endOffset));
}"""


def test_it_marks_exactly_the_text_that_was_found(visit, fresh):
    Script("s").tool("search").publish(fresh.base_dir)
    page = visit(fresh, "/sessions/s")
    for typed, text in FOUND + NOT_FOUND:
        for shown in text, json.dumps(text, ensure_ascii=False)[1:-1]:
            expected = [shown] if (typed, text) in FOUND else []
            assert page.evaluate(MARK, [quote(typed), f"ß… {shown} …"]) == expected
    assert page.evaluate(MARK, ["zürich", json.dumps({"city": "Zürich"})]) == ["Z\\u00fcrich"]
