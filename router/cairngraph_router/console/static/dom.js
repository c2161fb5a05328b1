// Makes elements. A string is only ever a text node or an attribute's value, never markup.

/**
 * `tag` may carry classes, as in "p.muted". If the first part is an object, it holds the attributes,
 * and listeners such as `onclick`. So data that may be a map must go through `values.js` first.
 */
export function h(tag, ...parts) {
  const [name, ...classes] = tag.split(".");
  return build(document.createElement(name), classes, parts);
}

export function svg(tag, ...parts) {
  const [name, ...classes] = tag.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", name), classes, parts);
}

/** Replaces the children. If one had the focus, its successor gets it. */
export function fill(element, ...children) {
  const identity = (each) => each.getAttribute("href") ?? each.ariaLabel ?? each.textContent;
  const focused = document.activeElement;
  const hadFocus = focused !== element && element.contains(focused);
  element.replaceChildren(...nodes(children));
  if (hadFocus) {
    const alike = [...element.querySelectorAll(focused.localName)];
    alike.find((each) => identity(each) === identity(focused))?.focus({ preventScroll: true });
  }
  return element;
}

/** Returns a function that draws its arguments in `element`, unless they are what it shows. */
export function region(element, draw) {
  let shown;
  return (...data) => {
    const signature = JSON.stringify(data);
    if (signature !== shown) fill(element, draw(...data));
    shown = signature;
  };
}

function build(element, classes, parts) {
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false)
      element.setAttribute(name, value === true ? "" : value);
  }
  for (const name of classes) if (name) element.classList.add(name);
  element.append(...nodes(parts));
  return element;
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false)
    .map((child) => (child instanceof Node ? child : String(child)));
}
