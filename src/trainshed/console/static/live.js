// Fetches the page again while it is marked data-refresh, and swaps the parts marked data-live.
const PAUSE_MS = 1500;
const served = new Map();

export async function parse(response) {
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

export function showOffline(offline) {
  document.getElementById("offline").hidden = !offline;
}

function swap(fresh) {
  const stale = document.getElementById(fresh.id);
  const selecting = !getSelection().isCollapsed && getSelection().containsNode(stale, true);
  if (selecting || (served.get(fresh.id) ?? stale.innerHTML) === fresh.innerHTML) return !selecting;
  served.set(fresh.id, fresh.innerHTML);
  const ticked = [...stale.querySelectorAll(":checked")].map((box) => box.id);
  const focusable = (root) => [...root.querySelectorAll("a, button, input")];
  const focused = document.activeElement;
  const place = focusable(stale).indexOf(focused);
  stale.replaceChildren(...fresh.childNodes);
  for (const id of ticked) document.getElementById(id)?.toggleAttribute("checked", true);
  if (place >= 0) (document.getElementById(focused.id) ?? focusable(stale)[place])?.focus({ preventScroll: true });
  return true;
}

export async function keepFresh() {
  let wanted = document.querySelector("[data-refresh]");
  while (wanted) {
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    if (document.hidden) continue;
    try {
      const response = await fetch(location.href);
      if (!response.ok) return location.reload();
      const page = await parse(response);
      const swapped = [...page.querySelectorAll("[data-live]")].map(swap);
      wanted = page.querySelector("[data-refresh]") || swapped.includes(false);
      showOffline(false);
    } catch {
      showOffline(true);
    }
  }
}
