// Keeps a view current until its signal aborts: through streams where it can, and by asking again.
// A hidden tab does neither, because a browser allows only six connections to a host in all.

import { Failure, open, unreachable } from "./api.js";
import { fill } from "./dom.js";
import { parse } from "./json.js";
import { problem } from "./parts.js";
import { may } from "./session.js";

const PAUSE_MILLISECONDS = 500; // at least, between two loads, however busy the tenant is
const RETRY_MILLISECONDS = 1500;
const SILENCE_MILLISECONDS = 40_000; // the server sends something every 15 s

/**
 * Calls `load` now, every `seconds`, and after each call of the function that this returns. Loads
 * never overlap. While they fail, `errors` says why.
 */
export function keepLoading(load, { signal, errors, seconds }) {
  let wanted;
  (async () => {
    let reported;
    while (await visible(signal)) {
      wanted = new AbortController();
      const began = performance.now();
      const failure = await load().then(
        () => null,
        (error) => error,
      );
      if (failure && !(failure instanceof Failure)) reportError(failure);
      if (failure?.message !== reported) fill(errors, failure && problem(failure));
      reported = failure?.message;
      await sleep(Math.max(PAUSE_MILLISECONDS, performance.now() - began), signal);
      await sleep(failure?.mayPass ? RETRY_MILLISECONDS : seconds * 1000, signal, wanted.signal);
    }
  })();
  return () => wanted?.abort();
}

/** As `keepLoading`, and also whenever any journey changes, if the key may hear of that. */
export function keepUpWithJourneys(load, { signal, errors }) {
  const mayListen = may("changes:read") && may("node:read");
  const reload = keepLoading(load, { signal, errors, seconds: mayListen ? 10 : 2 });
  // Each connection begins with a bare cursor, and so with a load: there is nothing to resume.
  // If the stream is refused after all, the loads by the clock go on.
  let isNew = true;
  const heard = (event) => {
    if (event || isNew) reload();
    isNew = false;
  };
  const opened = () => (isNew = true);
  if (mayListen)
    follow("journey-changes", { signal, heard, opened, resumes: false }).catch(() => {});
  return reload;
}

/**
 * Passes each server-sent event to `heard` once, across lost connections, until the stream ends.
 * EventSource would do this, but it cannot send a key.
 */
export async function follow(route, { signal, heard, opened, resumes = true }) {
  let cursor = "";
  while (await visible(signal)) {
    try {
      for await (const { id, event, data } of frames(route, cursor, signal, opened)) {
        if (event === "stream_end") return;
        if (event === "stream_error") throw new Failure(parse(data).error);
        if (id && resumes) cursor = id;
        if (id) heard(data && parse(data));
      }
    } catch (error) {
      if (!error.mayPass) throw error;
    }
    await sleep(RETRY_MILLISECONDS * (0.5 + Math.random()), signal);
  }
}

async function* frames(route, cursor, signal, opened) {
  const attempt = new AbortController();
  const stop = () => attempt.abort();
  signal.addEventListener("abort", stop, { signal: attempt.signal });
  document.addEventListener("visibilitychange", stop, { signal: attempt.signal });
  let watchdog = setTimeout(stop, SILENCE_MILLISECONDS);
  try {
    const headers = cursor ? { "last-event-id": cursor } : {};
    const response = await open(route, { headers, signal: attempt.signal });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    opened?.();
    for (let rest = ""; ;) {
      const { done, value } = await reader.read().catch(() => {
        throw unreachable(attempt.signal);
      });
      if (done) return;
      clearTimeout(watchdog);
      watchdog = setTimeout(stop, SILENCE_MILLISECONDS);
      const blocks = (rest + value).split("\n\n");
      rest = blocks.pop();
      for (const block of blocks) yield Object.fromEntries(block.split("\n").map(field));
    }
  } finally {
    clearTimeout(watchdog);
    stop();
  }
}

function field(line) {
  const colon = line.indexOf(":");
  return [line.slice(0, colon), line.slice(colon + 2)];
}

/** Waits until the tab is shown. False if the signal has aborted. */
async function visible(signal) {
  while (document.hidden && !signal.aborted) {
    await new Promise((go) => document.addEventListener("visibilitychange", go, { once: true }));
  }
  return !signal.aborted;
}

function sleep(milliseconds, ...signals) {
  const any = AbortSignal.any(signals);
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      any.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, any.aborted ? 0 : milliseconds);
    any.addEventListener("abort", wake);
  });
}
