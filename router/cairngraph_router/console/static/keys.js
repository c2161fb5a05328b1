// Keyboard shortcuts.

/** Calls the action for a bare key until `signal` aborts, unless the key is being typed. */
export function shortcuts(actions, signal) {
  const pressed = (event) => {
    const isTyping = event.target.closest("input, textarea, select");
    if (isTyping && event.key === "Escape" && !event.target.closest("dialog")) event.target.blur();
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    if (!Object.hasOwn(actions, event.key) || document.querySelector("dialog[open]")) return;
    event.preventDefault();
    actions[event.key]();
  };
  document.addEventListener("keydown", pressed, { signal });
}

/** Returns the link that is `step` on from `from`, or the first. */
export function neighbour(links, from, step) {
  const index = links.indexOf(from);
  return links[index < 0 ? 0 : index + step];
}
