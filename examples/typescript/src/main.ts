// A tour of CairnGraph from TypeScript, in a new tenant. It writes, queries and searches, and then
// leaves and resumes a change stream and a journey's stream.
//
//   npm ci && npm run build && npm start [HOST:PORT]

import { randomUUID } from "node:crypto";

import { create } from "@bufbuild/protobuf";
import { createClient, type Interceptor } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";

import { detailOf, follow, integer, read, text, vector, write } from "./calls.js";
import {
  ChangeService,
  type ChangeStart,
  ChangeStartSchema,
  EventType,
  EventTypeSchema,
} from "./gen/cairngraph/v1/change_service_pb.js";
import { ErrorKind } from "./gen/cairngraph/v1/error_pb.js";
import { GraphService } from "./gen/cairngraph/v1/graph_service_pb.js";
import { JourneyService } from "./gen/cairngraph/v1/journey_service_pb.js";
import { SearchService } from "./gen/cairngraph/v1/search_service_pb.js";
import type { Value } from "./gen/cairngraph/v1/value_pb.js";

const ROLLOUT = `
journey_type: rollout
stages:
  - {name: review, requires_hitl: true, allowed_transitions: [shipped, dropped]}
  - {name: shipped}
  - {name: dropped}
`;

const address = process.argv[2] ?? "127.0.0.1:7800";
const apiKey = process.env.CAIRNGRAPH_API_KEY;
const tenant = `example-${randomUUID()}`;

const identify: Interceptor = (next) => (request) => {
  request.header.set("cairngraph-tenant", tenant);
  if (apiKey) request.header.set("authorization", `Bearer ${apiKey}`);
  return next(request);
};
const transport = createGrpcTransport({ baseUrl: `http://${address}`, interceptors: [identify] });
const graph = createClient(GraphService, transport);
const search = createClient(SearchService, transport);
const changes = createClient(ChangeService, transport);
const journeys = createClient(JourneyService, transport);

// For every call but the two streams that are followed.
const deadline = { timeoutMs: 30_000 };

async function addNode(nodeId: string, label: string, properties: Record<string, Value>) {
  const { node } = await write((options) =>
    graph.addNode({ nodeId, labels: [label], properties, options }, deadline),
  );
  console.log("added", node?.nodeId);
}

async function writeGraph() {
  await addNode("checkout", "Service", { tier: integer(1n) });
  await addNode("drain-pool", "Runbook", {
    text: text("Drain the connection pool"),
    embedding: vector(0.9, 0.1, 0),
  });
  await addNode("rotate-keys", "Runbook", {
    text: text("Rotate the signing keys"),
    embedding: vector(0, 0.2, 0.9),
  });
  const covers = { sourceId: "drain-pool", targetId: "checkout", edgeType: "COVERS" };
  await write((options) => graph.addEdge({ ...covers, options }, deadline));

  try {
    // Under a new request id it is a new write, and the node's id is taken.
    await addNode("checkout", "Service", { tier: integer(1n) });
  } catch (error) {
    const detail = detailOf(error);
    if (detail?.kind !== ErrorKind.ALREADY_EXISTS) throw error;
    console.log("already exists:", detail.entityId);
  }
}

async function query() {
  const statement = "MATCH (r)-[:COVERS]->(s:Service {tier: $tier}) RETURN r, elementId(s)";
  const parameters = { tier: integer(1n) };
  const parts = await read(() => graph.query({ statement, parameters }, deadline));
  for (const row of parts.flatMap((part) => part.rows)) {
    const [runbook, service] = row.cells.map((cell) => cell.kind);
    if (runbook.case === "nodeValue" && service.case === "stringValue") {
      console.log("query:", runbook.value.nodeId, "covers", service.value);
    }
  }
}

async function searchRunbooks() {
  const queries = { dimension: 3, components: [1, 0, 0] };
  const byVector = await read(() => graph.searchVectors({ queries, k: 1 }, deadline));
  for (const hit of byVector.flatMap((part) => part.hits)) {
    console.log("by vector:", hit.nodeId, hit.score.toFixed(2));
  }
  const byText = await read(() => search.searchText({ text: "rotating a key" }, deadline));
  for (const hit of byText.flatMap((part) => part.hits)) {
    console.log("by text:", hit.nodeId);
  }
}

async function resumeChanges() {
  const start = create(ChangeStartSchema, { kind: { case: "fromStart", value: true } });
  await followChanges(start, EventType.EDGE_ADDED);
  console.log("left the change stream");
  const patch = { nodeId: "checkout", properties: { tier: integer(0n) } };
  await write((options) => graph.updateNode({ ...patch, options }, deadline));
  await followChanges(start, EventType.NODE_UPDATED);
}

/** Prints changes up to one of the type `until`, and moves `start` past them. */
function followChanges(start: ChangeStart, until: EventType) {
  return follow(async (signal) => {
    for await (const response of changes.streamChanges({ start }, { signal })) {
      for (const event of response.events) {
        console.log("change:", EventTypeSchema.value[event.eventType].name);
        if (event.eventType === until) {
          start.kind = { case: "cursor", value: event.cursor };
          return;
        }
      }
      start.kind = { case: "cursor", value: response.cursor };
    }
  });
}

async function resumeJourney() {
  const source = { case: "document", value: ROLLOUT } as const;
  await write((options) => journeys.defineJourney({ source, options }, deadline));
  const { instance } = await write((options) =>
    journeys.startJourney({ journeyType: "rollout", entityId: "checkout", options }, deadline),
  );
  const { instanceId, active } = instance!;

  const watch = { instanceId, cursor: "" };
  await followJourney(watch, "task_created");
  console.log("left the journey's stream");
  const approval = { taskId: active[0].taskId, decision: "approve", toStage: "shipped" };
  await write((options) => journeys.resolveHitlTask({ ...approval, options }, deadline));
  await followJourney(watch, "journey_completed");
}

/** Prints events up to one of the type `until`, and moves `watch` past them. */
function followJourney(watch: { instanceId: string; cursor: string }, until: string) {
  return follow(async (signal) => {
    for await (const response of journeys.watchJourney(watch, { signal })) {
      for (const event of response.events) {
        console.log(`journey: ${event.sequence} ${event.eventType}`);
        watch.cursor = event.cursor;
        if (event.eventType === until) return;
      }
    }
  });
}

console.log("tenant", tenant);
await writeGraph();
await query();
await searchRunbooks();
await resumeChanges();
await resumeJourney();
