// The site is one file, and the URL fragment selects the visible view: #overview, #data, #teams, #team/NAME,
// #leaderboard, #TRACK, #TRACK-PHASE, or the id of an element inside a view.

const TEAM_PREFIX = "team/";
const views = [...document.querySelectorAll(".view")];
const boards = views.filter((view) => view.dataset.track);
const siteTitle = document.title;
let visibleView = null;
let clickedLink = null;

// A phase has started if it has scores to show, its opening time has passed, or the previous phase has ended.
function hasStarted(board, previousBoard) {
  const phase = board.dataset;
  if (getPhaseState(phase) === "upcoming") return false;
  const previousHasEnded = previousBoard && ["closed", "final"].includes(getPhaseState(previousBoard.dataset));
  return Boolean((hasSubmissions(board) && phase.hasScores) || phase.opens || previousHasEnded);
}

function hasSubmissions(board) {
  return Boolean(board.dataset.hasSubmissions);
}

// Unlike hasSubmissions, this counts baselines.
function hasRows(board) {
  return board.querySelector("[data-name]") !== null;
}

function findCurrentBoard(track) {
  const phases = boards.filter((board) => board.dataset.track === track);
  const lastStarted = phases.findLast((board, index) => hasStarted(board, phases[index - 1]));
  return lastStarted ?? phases.find(hasSubmissions) ?? phases.find(hasRows) ?? phases[0];
}

// Returns the first current board with submissions, else the last board with submissions, else one with baselines.
function findDefaultBoard() {
  const currentBoards = boards.map((board) => findCurrentBoard(board.dataset.track));
  return currentBoards.find(hasSubmissions) ?? boards.findLast(hasSubmissions) ?? currentBoards.find(hasRows);
}

function decodeFragment(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

// Returns the element that a decoded fragment names. A team that has no view maps to the list of teams.
function findTarget(fragment) {
  if (fragment === "leaderboard") return findDefaultBoard() ?? findCurrentBoard(boards[0]?.dataset.track);
  if (fragment.startsWith(TEAM_PREFIX)) {
    const name = fragment.slice(TEAM_PREFIX.length);
    const id = TEAM_PREFIX + (renames.get(name) ?? name);
    return views.find((view) => decodeFragment(view.id) === id) ?? document.getElementById("teams");
  }
  const element = document.getElementById(fragment);
  return element?.closest(".view") ? element : findCurrentBoard(fragment);
}

// A team's view is wrapped in a noscript element, which the parser keeps as text, so a large site loads quickly.
function parseDeferredContent(view) {
  const deferred = view.querySelector(":scope > noscript");
  if (!deferred) return;
  view.innerHTML = deferred.textContent;
  localizeTimes(view);
  highlightOwnTeam();
}

function showView(view) {
  if (visibleView) visibleView.hidden = true;
  visibleView = view;
  parseDeferredContent(view);
  view.hidden = false;
  for (const link of document.querySelectorAll(".menu nav a")) {
    if (link.hash === `#${view.dataset.menu}`) link.setAttribute("aria-current", "page");
    else link.removeAttribute("aria-current");
  }
  document.title = `${view.dataset.title} · ${siteTitle}`;
}

function findVisibleList() {
  return teamLists.find((list) => visibleView.contains(list));
}

// Stores in the current history entry what Back and reload need to show the same rows at the same position.
function saveViewState() {
  const list = findVisibleList();
  const query = list?.querySelector("[type=search]").value;
  history.replaceState({ scrollY, query, isExpanded: list?.classList.contains("expanded") }, "");
}

function restoreViewState({ scrollY, query = "", isExpanded = false }) {
  const list = findVisibleList();
  if (list) {
    list.querySelector("[type=search]").value = query;
    list.classList.toggle("expanded", isExpanded);
    filterList(list);
  }
  scrollTo(0, scrollY);
}

function navigateToFragment() {
  const target = findTarget(decodeFragment(location.hash.slice(1))) ?? findDefaultBoard() ?? views[0];
  showView(target.closest(".view"));
  if (history.state) restoreViewState(history.state);
  else if (target === visibleView) scrollTo(0, 0);
  else target.scrollIntoView();
  return target;
}

// The clicked link may now be hidden, so the focus moves to its counterpart in the new view, or else to `target`.
function moveFocus(target) {
  if (clickedLink?.closest(".menu nav")) return clickedLink.focus({ preventScroll: true });
  const selector = clickedLink?.closest("[data-selects]")?.dataset.selects;
  const counterpart = selector && target.querySelector(`[data-selects=${selector}] [aria-current]`);
  (counterpart || target).focus({ preventScroll: true });
}

history.scrollRestoration = "manual";
addEventListener("scrollend", saveViewState);
addEventListener("click", (event) => {
  clickedLink = event.target.closest("a");
  saveViewState();
});
addEventListener("hashchange", () => {
  moveFocus(navigateToFragment());
  clickedLink = null;
});
document.querySelector(".skip-link").addEventListener("click", (event) => {
  event.preventDefault();
  visibleView.focus();
});
navigateToFragment();
