// Dispatches keys to a view's bindings, unless the element that has the focus needs them.

const SHORTCUTS_STORAGE_KEY = "causalchapter.shortcutsDisabled";

/** WCAG 2.1.4 requires that single-character shortcuts can be turned off, as for speech input. */
export const areShortcutsEnabled = () => !localStorage.getItem(SHORTCUTS_STORAGE_KEY);
export const setShortcutsEnabled = (isEnabled) => localStorage.setItem(SHORTCUTS_STORAGE_KEY, isEnabled ? "" : "1");

/** Such as "m", "?", "shift+m" or "ctrl+shift+z". */
function getKeyName(event) {
  const isLetter = event.key.toLowerCase() !== event.key.toUpperCase();
  const modifiers = [(event.ctrlKey || event.metaKey) && "ctrl", event.shiftKey && isLetter && "shift"];
  return [...modifiers.filter(Boolean), event.key.toLowerCase()].join("+");
}

/** `getBindings` returns a function of the event for each key name. */
export function listenForKeys(getBindings) {
  function dispatchKey(event) {
    const isTaken = event.target.matches("input, textarea, select") || document.querySelector("dialog[open]");
    if (isTaken || event.altKey || event.isComposing) return;
    const name = getKeyName(event);
    const isIgnored = name === " " ? event.target.matches("button") : name.length === 1 && !areShortcutsEnabled();
    const action = !isIgnored && getBindings()[name];
    if (!action) return;
    event.preventDefault();
    event.stopPropagation(); // Otherwise the video element would also handle the key.
    action(event);
  }

  /** A button that was clicked with a pointer must not keep the focus, or Space would press it again. */
  function blurClickedButton(event) {
    if (event.detail > 0 && !event.target.closest("dialog")) event.target.closest("button")?.blur();
  }

  addEventListener("keydown", dispatchKey, { capture: true });
  addEventListener("click", blurClickedButton, { capture: true });
}
