// Values, errors and retries: what any program needs around the generated clients.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { create } from "@bufbuild/protobuf";
import { ConnectError } from "@connectrpc/connect";

import { type ErrorDetail, ErrorDetailSchema, ErrorKind } from "./gen/cairngraph/v1/error_pb.js";
import { type WriteOptions, WriteOptionsSchema } from "./gen/cairngraph/v1/options_pb.js";
import { ValueSchema } from "./gen/cairngraph/v1/value_pb.js";

const MAX_ATTEMPTS = 10;
// Only a stream that works lasts this long, so its attempts are then counted afresh.
const STEADY_AFTER_MS = 60_000;
const TRANSIENT = [ErrorKind.UNAVAILABLE, ErrorKind.OVERLOADED, ErrorKind.OUTCOME_UNKNOWN];

export const text = (value: string) =>
  create(ValueSchema, { kind: { case: "stringValue", value } });

export const integer = (value: bigint) =>
  create(ValueSchema, { kind: { case: "intValue", value } });

export const vector = (...components: number[]) =>
  create(ValueSchema, { kind: { case: "vectorValue", value: { components } } });

/** Returns the router's account of an error, unless the error is gRPC's own. */
export function detailOf(error: unknown): ErrorDetail | undefined {
  return error instanceof ConnectError ? error.findDetails(ErrorDetailSchema)[0] : undefined;
}

/** Makes attempts until one succeeds, or fails in a way that another would too. */
export async function retry<T>(attempt: () => Promise<T>): Promise<T> {
  for (let attempts = 1; ; attempts++) {
    const began = performance.now();
    try {
      return await attempt();
    } catch (error) {
      if (performance.now() - began > STEADY_AFTER_MS) attempts = 1;
      const detail = detailOf(error);
      const isTransient = detail ? TRANSIENT.includes(detail.kind) : error instanceof ConnectError;
      if (!isTransient || attempts === MAX_ATTEMPTS) throw error;
      console.error(`trying again after: ${error}`);
      await sleep(200 * attempts + (detail?.retryAfterMilliseconds ?? 0));
    }
  }
}

/** Sends a write under one request id, so that it is applied once however often it is sent. */
export function write<T>(send: (options: WriteOptions) => Promise<T>): Promise<T> {
  const options = create(WriteOptionsSchema, {
    requestId: randomUUID(),
    agentMetadata: { agent_id: text("typescript-example") },
  });
  return retry(() => send(options).finally(() => (options.resend = true)));
}

/** Returns all the parts of an answer. If it breaks off, it is read again from the start. */
export function read<T>(call: () => AsyncIterable<T>): Promise<T[]> {
  return retry(async () => {
    const parts = [];
    for await (const part of call()) parts.push(part);
    return parts;
  });
}

/** Reads a stream for as long as `reader` runs, and runs that again if the stream breaks. */
export function follow(reader: (signal: AbortSignal) => Promise<void>): Promise<void> {
  return retry(() => {
    // Leaving a loop over a stream does not end the call.
    const call = new AbortController();
    return reader(call.signal).finally(() => call.abort());
  });
}
