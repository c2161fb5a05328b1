// One journey: where it is in its diagram, and all that has happened to it.

import { get, path } from "./api.js";
import { definitionOf } from "./definitions.js";
import { diagram } from "./diagram.js";
import { fill, h, region } from "./dom.js";
import { follow, keepLoading } from "./live.js";
import { badge, card, facts, heading, link, problem } from "./parts.js";
import { assessments, contextCard, outputs } from "./task.js";
import { timeline } from "./timeline.js";
import { ago } from "./words.js";

export function journey(element, { id, signal }) {
  const route = path`journeys/${id}`;
  const [top, errors, body] = [h("div.stack", heading("Journey")), h("div"), h("div.halves")];
  const [picture, now, state] = [h("div.scrolls"), h("div.stack"), h("div.stack")];
  fill(element, top, errors, body);

  const events = timeline();
  const taken = new Map(); // the moves so far, each once
  const [drawTop, drawNow, drawPicture] = [
    region(top, summary),
    region(now, present),
    region(picture, diagram),
  ];
  const drawState = region(state, (context, byStage) => [contextCard(context), outputs(byStage)]);

  function heard(event) {
    if (!event) return;
    events.add(event);
    if (["stage_entered", "branch_arrived"].includes(event.event_type)) {
      const { from_stage: from, trigger } = event.data;
      const move = { from, to: event.stage, trigger, enters: event.event_type === "stage_entered" };
      taken.set(JSON.stringify(move), move);
    }
    reload();
  }

  async function load() {
    const instance = await get(route);
    const definition = await definitionOf(instance);
    if (!body.hasChildNodes()) {
      const trail = card("Timeline", events.element);
      fill(body, h("div.stack", card("Stages", picture), state), h("div.stack", now, trail));
      follow(`${route}/stream`, { signal, heard }).catch((error) => trail.append(problem(error)));
    }
    const isRunning = instance.status === "running";
    drawTop(instance, definition.description);
    drawNow(Object.values(instance.active));
    drawPicture(
      definition.stages,
      isRunning ? Object.keys(instance.active) : [instance.stage],
      [...taken.values()],
      instance.status,
    );
    drawState(instance.context, instance.outputs);
  }

  const reload = keepLoading(load, { signal, errors, seconds: 30 });
}

function summary(instance, description) {
  const about = facts([
    ["Entity", instance.entity_id && link("nodes", instance.entity_id)],
    ["Stage", instance.stage],
    ["Started", ago(instance.started_at)],
    ["Ended", instance.ended_at && ago(instance.ended_at)],
    ["Version", instance.version],
    ["Instance", link("nodes", instance.instance_id)],
  ]);
  return [
    heading(instance.journey_type, badge(instance.status)),
    description && h("p.text.muted", description),
    about,
  ];
}

/** What each stage that holds a token waits for. */
function present(active) {
  const visit = (each) =>
    h(
      "li",
      h(
        "div.row",
        h("strong", each.stage),
        each.step_status && badge(each.step_status),
        each.breached && badge("overdue", "bad"),
        each.task_id && h("span.tools", link("inbox", each.task_id, "Open the task")),
      ),
      facts([
        ["Entered", ago(each.entered_at)],
        ["Due", each.deadline && ago(each.deadline)],
        ["Attempt", each.attempt > 1 && each.attempt],
        ["Verdict so far", each.verdict],
      ]),
      each.problem && h("div.notice.warning.text", each.problem),
    );
  const votes = active.flatMap((each) => each.assessments);
  return [
    active.length > 0 && card("Now", h("ul.divided", active.map(visit))),
    votes.length > 0 && assessments(votes),
  ];
}
