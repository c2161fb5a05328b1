// The form that claims, approves or rejects a task.

import { Failure, path, post } from "./api.js";
import { targetOf } from "./definitions.js";
import { fill, h, region } from "./dom.js";
import { button, choice, link, problem, toast } from "./parts.js";
import { session } from "./session.js";

// Only chooses what is selected at first, where a definition declares no way for a rejection.
const SOUNDS_LIKE_NO = /^(rejected|declined|denied|refused)$/i;
const SERVERS_CHOICE = "";
const UNCHOSEN = "\n";

/** `stage` is the task's stage as it is defined, if the key may read that. */
export function decisionForm(task, stage, editor) {
  const placeholder = "Goes in the audit trail. A rejection needs one.";
  const reason = h("textarea", { rows: 2, placeholder });
  const [errors, claim] = [h("div"), h("div.tools")];
  const ways = waysOut(task, stage);
  let [isBusy, changed] = [false, null];

  async function write(action, fields, done) {
    if (isBusy) return;
    isBusy = true;
    try {
      const given = { ...fields(), actor: session.actor || null };
      const answer = await post(path`tasks/${task.task_id}/${action}`, given);
      fill(errors);
      done?.(answer);
    } catch (error) {
      fill(errors, problem(error));
    }
    isBusy = false;
    changed();
  }

  function option(decision, label, kind, done) {
    const { options, selected } = ways[decision];
    const target = choice(`${label} to`, options);
    target.value = selected;
    const fields = () => {
      if (target.value === UNCHOSEN) throw missing(target, "Choose the stage that this leads to.");
      if (decision === "reject" && !reason.value.trim())
        throw missing(reason, "Give a reason for the rejection.");
      return {
        decision,
        to_stage: target.value || null,
        rationale: reason.value.trim() || null,
        context: editor.patch(),
        advice_id: task.advice?.advice_id ?? null,
      };
    };
    const announce = ({ to_stage: to }) =>
      toast(
        to ? `${done}, and moved to ${to}. ` : `${done}. `,
        link("journeys", task.instance_id, "See the journey"),
      );
    const where = options.length > 1 ? target : h("span", options[0][1]);
    return h(
      "div.row",
      button(label, () => write("resolve", fields, announce), kind),
      h("span.muted", "→"),
      where,
    );
  }

  const drawClaim = region(claim, (status) =>
    status === "claimed"
      ? button("Release", () => write("assign", () => ({ assignee: null })))
      : button("Claim", () => write("claim", () => ({}))),
  );
  const actions = [
    option("approve", "Approve", "primary", "Approved"),
    option("reject", "Reject", "danger", "Rejected"),
  ];
  return {
    element: h(
      "section.card.decision",
      { "aria-label": "Decision" },
      h("label", "Reason for your decision", reason),
      errors,
      h("div.row.actions", actions, claim),
    ),
    show(latest, onChange) {
      [task, changed] = [latest, onChange];
      drawClaim(task.status);
    },
  };
}

/** Returns where each decision can lead. If that is in doubt, the reviewer has to choose. */
function waysOut({ allowed_transitions: all }, stage) {
  const named = (names) => names.map((name) => [name, name]);
  const offer = (names, likely) =>
    likely.length === 1
      ? { options: named(names), selected: likely[0] }
      : { options: [[UNCHOSEN, "Choose a stage"], ...named(names)], selected: UNCHOSEN };
  if (!stage?.requires_hitl) {
    const usual = stage ? `stay in ${stage.name}` : "as the journey defines";
    const either = { options: [[SERVERS_CHOICE, usual], ...named(all)], selected: SERVERS_CHOICE };
    return { approve: either, reject: either };
  }
  const [forward, rejection] = [
    (stage.allowed_transitions ?? []).map(targetOf),
    targetOf(stage.on_rejection),
  ];
  const isNo = (name) => name === rejection || SOUNDS_LIKE_NO.test(name);
  return {
    approve: offer(
      forward,
      forward.filter((name) => !isNo(name)),
    ),
    reject: rejection ? offer([rejection], [rejection]) : offer(forward, forward.filter(isNo)),
  };
}

function missing(input, message) {
  input.focus();
  return new Failure({ type: "Incomplete", message });
}
