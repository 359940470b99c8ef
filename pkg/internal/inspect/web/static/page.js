// Keeps the page current. Everything else works without script.
"use strict";

const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

// morph changes a node to look like another, and leaves alone what is the same. So the scroll
// position, the focus, the selection, typed text and opened details all stay.
function morph(node, wanted) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  if (node.hasAttribute("data-keep")) return;
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  const keyOf = (child) => `${child.nodeName} ${child.id || child.dataset?.key || ""}`;
  const unused = Map.groupBy(node.childNodes, keyOf);
  const pairs = [...wanted.childNodes].map((child) => [unused.get(keyOf(child))?.shift(), child]);
  for (const child of [...unused.values()].flat()) child.remove();
  pairs.forEach(([old, child], index) => {
    if (old) morph(old, child);
    if (node.childNodes[index] !== (old ?? child)) node.insertBefore(old ?? child, node.childNodes[index] ?? null);
  });
}

async function get(address, limit, signal) {
  const signals = [AbortSignal.timeout(limit), signal].filter(Boolean);
  const response = await fetch(address, { signal: AbortSignal.any(signals) });
  if (response.status === 401) throw new Error("expired");
  return response;
}

async function refresh() {
  const address = location.href;
  const response = await get(address, 30000);
  const loaded = new DOMParser().parseFromString(await response.text(), "text/html");
  if (address !== location.href) return;
  morph(document.getElementById("page"), loaded.getElementById("page"));
  document.title = loaded.title;
}

function show(connection) {
  document.documentElement.dataset.connection = connection;
  for (const notice of document.querySelectorAll("[data-while]")) notice.hidden = notice.dataset.while !== connection;
}

async function follow() {
  for (let connected = true; ; ) {
    // A browser allows few connections to one host, so a tab that is not seen holds none.
    const hidden = new AbortController();
    const shown = new Promise((resume) => (document.onvisibilitychange = () => resume(hidden.abort())));
    if (document.hidden) {
      await shown;
      continue;
    }
    try {
      const version = document.getElementById("page").dataset.version;
      if (connected) await get("/changes?since=" + version, 25000, hidden.signal);
      await refresh();
      connected = true;
      show("live");
    } catch (error) {
      if (hidden.signal.aborted) continue;
      connected = false;
      show(error.message === "expired" ? "expired" : "lost");
    }
    await pause(connected ? 700 : 1500);
  }
}

let typing;
document.addEventListener("input", ({ target }) => {
  if (target.dataset.echo) {
    const quoted = "'" + target.value.replaceAll("'", "'\\''") + "'";
    document.getElementById(target.dataset.echo).textContent = target.value ? quoted : "TEXT";
  } else if (target.form?.role === "search") {
    const query = new URLSearchParams([...new FormData(target.form)].filter(([, value]) => value));
    clearTimeout(typing);
    typing = setTimeout(() => {
      history.replaceState(null, "", location.pathname + (query.size ? "?" + query : ""));
      refresh().catch(() => show("lost"));
    }, 150);
  }
});

// A second click would only be told that there is nothing left to do.
document.addEventListener("submit", ({ target, submitter }) => {
  if (target.method === "post" && submitter) submitter.disabled = true;
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

// What was done is said once, and is no part of a link that is copied.
const address = new URL(location);
address.searchParams.delete("done");
history.replaceState(null, "", address);

show("live");
follow();
