// Takes a key and a tenant, and keeps them once the server has accepted them.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { button, form, note, problem } from "./parts.js";
import { begin, session } from "./session.js";

const HEADER_TEXT = { pattern: "[ -~]*", title: "Only ASCII letters, digits and punctuation" };

export const brand = () =>
  h("div.brand", h("img", { src: "console/icon.svg", alt: "" }), "CairnGraph");

export function signInPage(failure) {
  document.title = "Sign in · CairnGraph";
  fill(
    document.body,
    h("main.sign-in", h("div.card", brand(), h("h1", "Sign in"), signInForm(failure))),
  );
  document.querySelector("input").focus();
}

export function signInForm(failure) {
  const inputs = {
    key: h("input", { ...HEADER_TEXT, type: "password", autocomplete: "off", autofocus: true }),
    tenant: h("input", {
      ...HEADER_TEXT,
      placeholder: "The key's own, or default",
      spellcheck: "false",
    }),
    actor: h("input", { placeholder: "Optional", autocomplete: "name" }),
  };
  for (const [name, input] of Object.entries(inputs)) input.value = session[name];
  const errors = h("div", failure && problem(failure));

  async function submit() {
    const given = Object.fromEntries(
      Object.entries(inputs).map(([name, { value }]) => [name, value.trim()]),
    );
    try {
      await get("whoami", {}, given);
      begin(given);
    } catch (refusal) {
      fill(errors, problem(refusal));
    }
  }

  return form(
    "form.stack",
    submit,
    h("label", "API key", inputs.key),
    h("label", "Tenant", inputs.tenant),
    h("label", "Name to record with your decisions", inputs.actor),
    errors,
    h(
      "div.row",
      h("button.primary", "Sign in"),
      Boolean(session.key) && button("Sign out", () => begin({})),
    ),
    note("The key is kept in this tab only, until you close it."),
  );
}
