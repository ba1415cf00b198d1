// Builds and updates elements. Everything from a run goes in as text, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) if (value != null) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text; // Rewriting it would clear a selection.
}

export const pill = (status) => element("span", { class: "pill", "data-status": status }, status);

export const flags = (...names) => names.filter(Boolean).flatMap((name) => [" ", pill(name)]);

export const reasonLine = (text) => element("p", { class: "reason", title: text }, text);

export const runLink = (run, text = run) =>
  element("a", { href: `#${new URLSearchParams({ run })}`, "data-key": text }, text);

// On a phone, each cell shows its heading beside it.
export function row(headings, cells, attributes = {}) {
  return element("tr", attributes, ...cells.map((cell, i) => element("td", { "data-label": headings[i] }, cell)));
}

export const headingsOf = (id) => [...byId(id).closest("table").tHead.rows[0].cells].map((th) => th.textContent);

// Replaces only what has changed, and keeps the keyboard's focus on the element with the same data-key.
export function fill(container, children) {
  const focused = container.contains(document.activeElement) && document.activeElement.dataset.key;
  patch(container, children);
  if (!focused) return;
  const candidates = [...container.querySelectorAll("[data-key]")];
  candidates.find((node) => node.dataset.key === focused)?.focus({ preventScroll: true });
}

function patch(parent, children) {
  children.forEach((child, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(child);
    else if (old.cloneNode().isEqualNode(child.cloneNode())) patch(old, [...child.childNodes]);
    else old.replaceWith(child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}
