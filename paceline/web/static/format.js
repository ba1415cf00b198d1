// Formats numbers and times for people to read.

export const percent = (share) => (share == null ? "–" : `${Math.round(100 * share)}%`);
export const count = (value) => value?.toLocaleString("en", { maximumFractionDigits: 0 }) ?? "–";

// A return keeps three significant digits, however small its units are.
export function score(value) {
  if (value == null) return "–";
  if (value && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e12)) return value.toExponential(2);
  const digits = Math.abs(value) >= 10 ? { maximumFractionDigits: 1 } : { maximumSignificantDigits: 3 };
  return value.toLocaleString("en", digits);
}

export const range = (interval) => interval.map(score).join(" to ");

export function duration(seconds) {
  if (seconds == null) return "–";
  const whole = Math.max(0, Math.round(seconds));
  const parts = [[whole / 86400, "d"], [(whole / 3600) % 24, "h"], [(whole / 60) % 60, "min"], [whole % 60, "s"]];
  const first = parts.findIndex(([amount]) => amount >= 1);
  return parts.slice(first).slice(0, 2).map(([amount, unit]) => `${Math.floor(amount)} ${unit}`).join(" ");
}

export function moment(seconds) {
  const day = { year: "numeric", month: "short", day: "numeric" };
  const date = new Date(1000 * seconds);
  return `${date.toLocaleDateString([], day)} ${date.toLocaleTimeString([], { hourCycle: "h23" })}`;
}
