// If this browser has a key, show the page that was asked for in place of the sign-in form.
// The page is fetched and written while the parser waits, so that it loads and scrolls as any page does.

(() => {
  const { prefix, handed, next, ifRefused } = document.currentScript.dataset;
  const slot = `agenteye key ${prefix}`;
  if (handed !== undefined) {
    localStorage.setItem(slot, handed);
    return location.replace(next);
  }
  addEventListener("storage", (change) => change.key === slot && location.reload()); // In another tab.
  const key = localStorage.getItem(slot);
  if (!key) return;

  const authorization = `Bearer ${encodeURIComponent(key)}`;
  const request = new XMLHttpRequest();
  request.open("GET", location.href, false);
  request.setRequestHeader("Authorization", authorization);
  request.send();
  if (request.status === 401 || request.status === 403) {
    return addEventListener("DOMContentLoaded", () => (document.querySelector("[role=alert]").textContent ||= ifRefused));
  }
  history.replaceState(null, "", request.responseURL + location.hash);

  // The content security policy lets pages fetch from no other origin.
  const plainFetch = fetch;
  window.fetch = (...given) => {
    const keyed = new Request(...given);
    keyed.headers.set("Authorization", authorization);
    return plainFetch(keyed);
  };

  // The open template swallows the rest of the sign-in page.
  const isHtml = request.getResponseHeader("Content-Type")?.startsWith("text/html");
  const asText = (text) => `<pre>${text.replaceAll("&", "&amp;").replaceAll("<", "&lt;")}</pre>`;
  document.write(`${isHtml ? request.responseText : asText(request.responseText)}<template>`);
})();
