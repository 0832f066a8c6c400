// The HTML has times in UTC, and this script converts them to the browser's time zone. It also derives each phase's
// state from the browser's clock, since a static page may be read long after it was built.

const TIME_STYLES = {
  full: { year: "numeric", month: "short", day: "numeric", hour: "numeric", minute: "2-digit", timeZoneName: "short" },
  short: { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" },
  day: { month: "short", day: "numeric" },
  hour: { hour: "numeric", minute: "2-digit" },
};
const MILLISECONDS = { day: 86_400_000, hour: 3_600_000, minute: 60_000 };
const timeFormats = {};

function localizeTimes(root) {
  for (const element of root.querySelectorAll("[data-time]")) {
    const style = element.dataset.time;
    timeFormats[style] ??= new Intl.DateTimeFormat(undefined, TIME_STYLES[style]);
    element.textContent = timeFormats[style].format(new Date(element.getAttribute("datetime") ?? element.dataset.at));
  }
}

function formatRelativeTime(time) {
  const remaining = new Date(time) - Date.now();
  const unit = ["day", "hour"].find((name) => remaining >= 2 * MILLISECONDS[name]) ?? "minute";
  return new Intl.RelativeTimeFormat("en").format(Math.floor(remaining / MILLISECONDS[unit]), unit);
}

function hasPassed(time) {
  return Boolean(time) && new Date(time) <= Date.now();
}

// `phase` is the dataset of an element that has the attributes of the `phase_attributes` macro.
function getPhaseState(phase) {
  if (phase.revealed) return "final";
  if (hasPassed(phase.closes)) return "closed";
  return phase.opens && !hasPassed(phase.opens) ? "upcoming" : "open";
}

function updatePhaseTags() {
  for (const tag of document.querySelectorAll(".phase-state")) {
    const phase = tag.dataset;
    phase.state = getPhaseState(phase);
    if (phase.state === "upcoming") tag.textContent = `Opens ${formatRelativeTime(phase.opens)}`;
    if (phase.state === "open") tag.textContent = phase.closes ? `Closes ${formatRelativeTime(phase.closes)}` : "Open";
    if (phase.state === "closed") tag.textContent = "Closed";
  }
}

localizeTimes(document);
updatePhaseTags();
setInterval(updatePhaseTags, MILLISECONDS.minute);
