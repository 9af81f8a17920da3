// Keeps a page up to date, and says so only while that is true.
//
// It fetches the page again and changes only what differs, so the focus and open folds stay as they are.
"use strict";

const SHORTEST_PAUSE_MS = 2000;
const TIMEOUT_MS = 10000;

/**
 * Makes `shown` look like `fresh`.
 * @param {ChildNode} shown
 * @param {ChildNode} fresh
 */
function update(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!(shown instanceof Element && fresh instanceof Element) || shown.tagName !== fresh.tagName) {
    shown.replaceWith(fresh);
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open") continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  const old = Array.from(shown.childNodes);
  const wanted = Array.from(fresh.childNodes);
  wanted.forEach((child, index) => (index < old.length ? update(old[index], child) : shown.append(child)));
  old.slice(wanted.length).forEach((child) => child.remove());
}

/**
 * Fetches the page once.
 * @returns {Promise<string>} why it is not up to date, or nothing if it is
 */
async function refresh() {
  try {
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (answer.status === 401) return "you are signed out; reload to sign in";
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    const [shown, fresh] = [document, page].map((each) => each.querySelector("main"));
    if (!answer.ok || !shown || !fresh) {
      return page.querySelector("[role=alert]")?.textContent ?? `the server answers ${answer.status}`;
    }
    update(shown, fresh);
    return "";
  } catch {
    return "the server does not answer";
  }
}

/**
 * @param {HTMLElement} badge
 * @param {HTMLButtonElement} button
 */
async function follow(badge, button) {
  let seenAt = new Date();
  let isStopped = false;
  /** @param {string} fault */
  const show = (fault) => {
    const since = `as of ${seenAt.toLocaleTimeString()}`;
    const text = isStopped ? `Not updating, ${since}` : fault ? `Out of date, ${since}: ${fault}` : "Live";
    if (badge.textContent !== text) badge.textContent = text;
    badge.className = `badge ${isStopped ? "absent" : fault ? "bad" : "good"}`;
    button.textContent = isStopped ? "Go live" : "Stop updating";
    document.body.classList.toggle("stale", Boolean(fault) && !isStopped);
  };
  button.onclick = () => (isStopped ? location.reload() : ((isStopped = true), show("")));
  button.hidden = false;
  show("");
  for (let pause = SHORTEST_PAUSE_MS; ; ) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (isStopped) return;
    if (document.hidden) {
      show("the tab was in the background");
      continue;
    }
    const start = performance.now();
    const fault = await refresh();
    if (!fault) seenAt = new Date();
    show(fault);
    // A page that is slow to make is asked for less often.
    pause = Math.min(Math.max(SHORTEST_PAUSE_MS, 5 * (performance.now() - start)), TIMEOUT_MS);
  }
}

{
  const badge = document.querySelector("#live span");
  const button = document.querySelector("#live button");
  if (badge instanceof HTMLElement && button instanceof HTMLButtonElement) follow(badge, button);
}
