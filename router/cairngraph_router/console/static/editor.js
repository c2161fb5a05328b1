// A journey's context, whose fields a reviewer may change along with the decision.
//
// Maps are opened up, so that a text inside one, such as a file of a build, is edited as text.

import { Failure } from "./api.js";
import { h, region } from "./dom.js";
import { isMap, parse } from "./json.js";
import { button, card, note } from "./parts.js";
import { shown } from "./values.js";

const [OPENED_MAX_DEPTH, OPENED_MAX_FIELDS] = [3, 300];

export function contextEditor() {
  const body = h("div");
  const boxes = new Map(); // of the fields that are being edited, by key
  let context = {};

  const drawFields = region(body, () => {
    // A field that has gone from the context stays for as long as it is being edited.
    const all = new Map(
      [...fieldsOf(context, []), ...boxes.values()].map((each) => [each.key, each]),
    );
    return all.size ? h("dl.editable", [...all.values()].map(row)) : note("It is empty.");
  });
  const draw = () => drawFields(context, [...boxes.keys()]);

  function row(field) {
    const { name, value, input } = field;
    const toggle = button(
      input ? "Discard" : "Edit",
      () => (input ? discard(field) : edit(field)),
      "plain",
    );
    toggle.ariaLabel = input ? `Discard the edit of ${name}` : `Edit ${name}`;
    const hasLines = input ? input.rows > 1 : typeof value === "string" && value.includes("\n");
    return h(
      hasLines ? "div.lines" : "div",
      h("dt", name),
      h("dd.value", input ?? shown(value, 1)),
      h("dd", toggle),
    );
  }

  function edit(field) {
    const text =
      typeof field.value === "string" ? field.value : JSON.stringify(field.value, null, 2);
    const rows = Math.min(24, text.split("\n").length + Math.floor(text.length / 80));
    const input = h("textarea.code", { rows, "aria-label": field.name, spellcheck: "false" }, text);
    boxes.set(field.key, { ...field, input, before: input.value });
    draw();
    input.focus();
  }

  function discard({ key, name }) {
    boxes.delete(key);
    draw();
    [...body.querySelectorAll("button")].find((each) => each.ariaLabel === `Edit ${name}`)?.focus();
  }

  return {
    element: card("Context", body),
    show(latest) {
      context = latest;
      draw();
    },
    /** Returns those of the context's keys that have been edited, whole. Throws on bad JSON. */
    patch() {
      const changed = [...boxes.values()].filter(({ input, before }) => input.value !== before);
      const edited = changed.reduce((all, box) => replaced(all, box.path, valueIn(box)), context);
      return Object.fromEntries(changed.map(({ path: [top] }) => [top, edited[top]]));
    },
  };
}

function fieldsOf(map, above) {
  return Object.entries(map).flatMap(([name, value]) => {
    const path = [...above, name];
    const names = isMap(value) && path.length < OPENED_MAX_DEPTH ? Object.keys(value) : [];
    const isTagged = names.length === 1 && names[0].startsWith("$");
    if (names.length && names.length <= OPENED_MAX_FIELDS && !isTagged)
      return fieldsOf(value, path);
    return { key: JSON.stringify(path), name: path.join(" › "), path, value };
  });
}

function replaced(map, [name, ...below], value) {
  return {
    ...map,
    [name]: below.length ? replaced(isMap(map[name]) ? map[name] : {}, below, value) : value,
  };
}

function valueIn({ name, value, input }) {
  // A browser turns every line ending into a line feed.
  if (typeof value === "string")
    return value.includes("\r\n") ? input.value.replaceAll("\n", "\r\n") : input.value;
  try {
    return parse(input.value);
  } catch (error) {
    input.focus();
    throw new Failure({
      type: "InvalidArgument",
      message: `The field ${name} is not JSON: ${error.message}`,
    });
  }
}
