// Calls the server's routes.

import { parse } from "./json.js";
import { session } from "./session.js";

const ANSWER_MAX_BYTES = 16 * 2 ** 20;
const READ_MILLISECONDS = 30_000;
const PASSING = ["Unreachable", "Unavailable", "Overloaded", "DeadlineExceeded"];

/** Has the events "up" and "down", and "refused" when the key is no longer accepted. */
export const connection = new EventTarget();

/** `type` is the SDK's name for it, or "Unreachable". */
export class Failure extends Error {
  constructor({ type, message, query }) {
    super(message);
    this.type = type;
    this.query = query;
    this.mayPass = PASSING.includes(type);
  }
}

/** A tag for paths, which escapes what is put in them: path`nodes/${id}`. */
export function path(fixed, ...ids) {
  if (ids.some((id) => id === "." || id === "..")) {
    const message = "A browser cannot ask for an id that is only dots. Look it up with a query.";
    throw new Failure({ type: "InvalidArgument", message });
  }
  return String.raw(fixed, ...ids.map(encodeURIComponent));
}

export async function get(route, parameters = {}, credentials = session) {
  const query = new URLSearchParams();
  for (const [name, values] of Object.entries(parameters)) {
    for (const value of [values].flat()) if (value) query.append(name, value);
  }
  const signal = AbortSignal.timeout(READ_MILLISECONDS);
  return read(await open(`${route}?${query}`, { signal }, credentials), signal);
}

export async function post(route, fields, signal) {
  const headers = { "content-type": "application/json" };
  const body = JSON.stringify(fields);
  return read(await open(route, { method: "POST", headers, body, signal }), signal);
}

/** Returns the first `count` pages of a list as one, and whether there are more. */
export async function pages(route, parameters, count, field = "items") {
  let [items, page] = [[], {}];
  do {
    page = await get(route, { ...parameters, page_token: page.next_page_token });
    items = items.concat(page[field]);
  } while (page.next_page_token && --count > 0);
  return { ...page, next_page_token: null, items, hasMore: Boolean(page.next_page_token) };
}

/** Returns a response that is no error, with its body unread. */
export async function open(url, options, credentials = session) {
  const headers = { ...options.headers };
  if (credentials.key) headers.authorization = `Bearer ${credentials.key}`;
  if (credentials.tenant) headers["cairngraph-tenant"] = credentials.tenant;
  const response = await fetch(url, { ...options, headers }).catch(() => {
    throw unreachable(options.signal);
  });
  if (response.ok) {
    connection.dispatchEvent(new Event("up"));
    return response;
  }
  const answer = await response.json().catch(() => null);
  if (!answer?.error?.type) {
    if (response.status >= 500) throw unreachable(); // a proxy speaks for a server that is down
    throw new Failure({ type: "Unexpected", message: `The answer was HTTP ${response.status}.` });
  }
  connection.dispatchEvent(new Event(answer.error.type === "Unavailable" ? "down" : "up"));
  if (response.status === 401 && credentials === session) {
    connection.dispatchEvent(new CustomEvent("refused", { detail: new Failure(answer.error) }));
  }
  throw new Failure(answer.error);
}

export function unreachable(signal) {
  if (signal?.reason?.name !== "AbortError") connection.dispatchEvent(new Event("down"));
  return new Failure({ type: "Unreachable", message: "The server did not answer." });
}

async function read(response, signal) {
  const [reader, decoder] = [response.body.getReader(), new TextDecoder()];
  let [text, size] = ["", 0];
  while (size <= ANSWER_MAX_BYTES) {
    const { done, value } = await reader.read().catch(() => {
      // A query that fails after its answer has begun says why on the last line.
      const [, error] = text.slice(-65536).match(/\n"error":(.*)\n$/) ?? [];
      throw error ? new Failure(JSON.parse(error)) : unreachable(signal);
    });
    if (done) return parse(text);
    text += decoder.decode(value, { stream: true });
    size += value.length;
  }
  await reader.cancel();
  const message =
    "The answer is over 16 MiB, which is too much to show. Ask for less, as with LIMIT.";
  throw new Failure({ type: "ResourceExhausted", message });
}
