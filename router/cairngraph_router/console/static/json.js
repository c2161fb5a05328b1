// JSON that keeps its numbers as they were written. JavaScript would round an integer past 2^53,
// and turn 1.0 into 1, which to the database is another type.

class Written {
  constructor(source) {
    this.source = source;
  }
  valueOf() {
    return Number(this.source);
  }
  toString() {
    return this.source;
  }
  toJSON() {
    return JSON.rawJSON(this.source);
  }
}

export function parse(text) {
  return JSON.parse(text, (_, value, context) =>
    typeof value === "number" && context && context.source !== String(value)
      ? new Written(context.source)
      : value,
  );
}

export const isNumber = (value) => typeof value === "number" || value instanceof Written;

export const isMap = (value) => value != null && Object.getPrototypeOf(value) === Object.prototype;
