// The tasks that wait for a human, and the one that is selected.

import { pages } from "./api.js";
import { fill, h, region } from "./dom.js";
import { neighbour, shortcuts } from "./keys.js";
import { keepUpWithJourneys } from "./live.js";
import { address, badge, button, choice, empty, heading, note } from "./parts.js";
import { taskPane } from "./task.js";
import { ago, shortened } from "./words.js";

const STATUSES = { open: ["pending", "claimed"], closed: ["resolved", "withdrawn"] };

export function inbox(element, { id, signal }) {
  const [errors, count, detail] = [h("div"), h("span"), h("div.detail")];
  const list = h("nav.tasks", { "aria-label": "Tasks" });
  const status = choice("Which tasks", Object.keys(STATUSES), () => showPages(1));
  const filter = h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter",
    oninput: draw,
  });
  const panes = h("div.panes", list, detail);
  fill(element, heading("Inbox", count, h("div.tools", filter, status)), errors, panes);

  let [found, pageCount, pane] = [null, 1, null];
  const drawList = region(list, (tasks, hasMore, selected) => [
    tasks.map((task) => row(task, task.task_id === selected)),
    !tasks.length && note(filter.value ? "No task matches." : `No ${status.value} tasks.`),
    hasMore && button("Load more", () => showPages(pageCount + 1)),
  ]);

  async function load() {
    const wanted = status.value;
    const which = { status: STATUSES[wanted], newest_first: wanted === "closed" };
    const page = await pages("tasks", which, pageCount);
    if (wanted !== status.value) return;
    if (wanted === "closed") page.items.sort((a, b) => b.resolved_at - a.resolved_at);
    found = page;
    if (!id && page.items.length && !signal.aborted) {
      history.replaceState(null, "", address("inbox", page.items[0].task_id));
      select(page.items[0].task_id);
    } else {
      draw();
      await pane?.load();
    }
  }

  function draw() {
    if (!found) return;
    const text = filter.value.trim().toLowerCase();
    const tasks = found.items.map(summary).filter((task) => task.words.includes(text));
    drawList(tasks, found.hasMore, id, status.value, text);
    fill(count, badge(`${found.items.length}${found.hasMore ? "+" : ""} ${status.value}`));
    list.hidden = !id && !found.items.length;
    if (list.hidden) fill(detail, nothing(status.value));
  }

  function select(next) {
    id = next;
    pane = id ? taskPane(id, () => reload()) : null;
    fill(detail, pane?.element);
    draw();
    if (!id) reload();
  }

  function showPages(count) {
    pageCount = count;
    reload();
  }

  function move(step) {
    const next = neighbour(
      [...list.querySelectorAll("a")],
      list.querySelector("[aria-current]"),
      step,
    );
    next?.focus();
    next?.click();
  }

  const reload = keepUpWithJourneys(load, { signal, errors });
  const writeReason = () => detail.querySelector(".decision textarea")?.focus();
  shortcuts({ j: () => move(1), k: () => move(-1), r: writeReason }, signal);
  if (id) select(id);
  return select;
}

/** What the list shows of a task. Its context may be large. */
function summary({ context, assessments, advice, ...task }) {
  const words = [
    task.entity_id,
    task.instance_id,
    task.journey_type,
    task.stage,
    task.assignee,
    task.reason,
  ];
  const isOverdue = Boolean(task.deadline && !task.resolved_at && task.deadline / 1e6 < Date.now());
  const hasHardStop = assessments.some((each) => each.hard_stop);
  return { ...task, isOverdue, hasHardStop, words: words.join("\n").toLowerCase() };
}

function row(task, isSelected) {
  return h(
    "a.task",
    { href: address("inbox", task.task_id), "aria-current": isSelected && "true" },
    h(
      "span.top",
      h("strong", shortened(task.entity_id ?? task.instance_id, 60)),
      ago(task.resolved_at ?? task.created_at),
    ),
    h("span.muted", `${task.journey_type} · ${task.stage}`),
    h(
      "span.row",
      task.hasHardStop && badge("hard stop", "bad"),
      task.isOverdue && badge("overdue", "bad"),
      task.status !== "pending" && badge(task.decision ?? task.status),
      task.assignee && badge(task.assignee, ""),
    ),
  );
}

function nothing(status) {
  if (status === "closed")
    return empty("inbox", "No decisions yet", "Tasks that have been decided are kept here.");
  return empty(
    "inbox",
    "Nothing waits for you",
    "A task appears here as soon as a journey reaches a human gate.",
  );
}
