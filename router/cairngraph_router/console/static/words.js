// Numbers, names and times, as people read them.

import { h } from "./dom.js";

const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];
const RELATIVE = new Intl.RelativeTimeFormat("en");

export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const percent = (share) => `${Math.round(share * 100)}%`;

export const spaced = (name) => name.replaceAll("_", " ");

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function shortened(text, length) {
  const characters = [...text.slice(0, 2 * length + 2)];
  return characters.length > length ? `${characters.slice(0, length - 1).join("")}…` : text;
}

export function duration(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds % size === 0) ?? ["second", 1];
  return counted(seconds / size, unit);
}

/** Such as "5 minutes ago", which stays true. A moment is ISO 8601, or nanoseconds since 1970. */
export function ago(moment) {
  return time("time.ago", moment, relative);
}

/** The time of day, after the date unless that is today. */
export function at(moment) {
  return time("time", moment, (date) => {
    const isToday = date.toDateString() === new Date().toDateString();
    return date.toLocaleString([], {
      dateStyle: isToday ? undefined : "medium",
      timeStyle: "medium",
    });
  });
}

export function updateTimes() {
  for (const each of document.querySelectorAll("time.ago")) {
    each.textContent = relative(new Date(each.dateTime));
  }
}

function time(tag, moment, spell) {
  const date = new Date(typeof moment === "string" ? moment : moment / 1e6);
  return h(tag, { datetime: date.toISOString(), title: date.toISOString() }, spell(date));
}

function relative(date) {
  const seconds = (date - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  if (!unit) return seconds > 5 ? "in under a minute" : "just now";
  return RELATIVE.format(Math.round(seconds / size), unit);
}
