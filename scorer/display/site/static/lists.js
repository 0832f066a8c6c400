// Lists of teams: search, and a short first page that always includes the baselines and the visitor's team.

const PAGE_SIZE = 25;
const MAX_SUGGESTIONS = 5;
const teamLists = [...document.querySelectorAll(".team-list")];
const directoryItems = [...document.querySelectorAll("#teams [data-name]")];
// Maps each former team name to the current one.
const renames = new Map(Object.entries(JSON.parse(document.getElementById("teams").dataset.renames)));
const formerNames = Map.groupBy(renames.keys(), (name) => renames.get(name));

// Ignores case, accents, spaces and punctuation.
function normalizeName(text) {
  return text.normalize("NFKD").replace(/[\p{Mark}\p{Punctuation}\s]/gu, "").toLowerCase();
}

function matchesQuery(item, query) {
  const names = [item.dataset.name, ...(formerNames.get(item.dataset.name) ?? [])];
  return names.some((name) => normalizeName(name).includes(query));
}

// A team can be in the directory and not on this board, for example if all its submissions were rejected.
function describeEmptyResult(query) {
  const teams = directoryItems.filter((item) => matchesQuery(item, query)).slice(0, MAX_SUGGESTIONS);
  if (!teams.length) return ["No submission from a team of that name is listed here."];
  const links = teams.flatMap((item) => [", ", item.querySelector("a").cloneNode(true)]).slice(1);
  return ["No submission counts on this board for ", ...links, ". The team's page shows why."];
}

function filterList(list) {
  const query = normalizeName(list.querySelector("[type=search]").value);
  const items = [...list.querySelectorAll("[data-name]")];
  const isExpanded = list.classList.contains("expanded");
  items.forEach((item, index) => {
    const isBaseline = item.classList.contains("baseline");
    const isOwnTeam = item.dataset.name === ownTeam && !isBaseline;
    const isOnFirstPage = index < PAGE_SIZE || isOwnTeam || isBaseline;
    item.classList.toggle("own-team", isOwnTeam);
    item.hidden = query ? !matchesQuery(item, query) : !(isExpanded || isOnFirstPage);
  });

  const visibleCount = items.filter((item) => !item.hidden).length;
  list.querySelector(".show-all").hidden = Boolean(query) || visibleCount === items.length;
  const summary = visibleCount < items.length ? `Showing ${visibleCount} of ${items.length}.` : "";
  list.querySelector("[role=status]").replaceChildren(...(visibleCount ? [summary] : describeEmptyResult(query)));
}

function showOwnRank(list) {
  const callout = list.querySelector(".own-rank");
  const row = list.querySelector(".own-team");
  if (!callout) return;
  callout.hidden = !row;
  if (row) callout.replaceChildren("Your team, ", row.querySelector("a").cloneNode(true), `, ${row.dataset.rankText}`);
}

function highlightOwnTeam() {
  for (const list of teamLists) {
    filterList(list);
    showOwnRank(list);
  }
  for (const button of document.querySelectorAll("[data-select-team]")) {
    button.setAttribute("aria-pressed", button.dataset.selectTeam === ownTeam);
  }
}

for (const list of teamLists) {
  list.querySelector("[type=search]").addEventListener("input", () => filterList(list));
  list.querySelector("table")?.addEventListener("sorted", () => filterList(list));
  list.querySelector(".show-all").addEventListener("click", () => {
    const firstHiddenLink = list.querySelector("[data-name][hidden] a");
    list.classList.add("expanded");
    filterList(list);
    firstHiddenLink?.focus();
  });
}

addEventListener("click", (event) => {
  const team = event.target.dataset.selectTeam;
  if (team === undefined) return;
  setOwnTeam(team === ownTeam ? null : team);
  highlightOwnTeam();
});

if (renames.has(ownTeam)) setOwnTeam(renames.get(ownTeam));
highlightOwnTeam();
