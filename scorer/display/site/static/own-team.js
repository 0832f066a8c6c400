// Stores the visitor's team name in localStorage, so that every list can highlight it.

const OWN_TEAM_KEY = `team in ${document.querySelector("h1").textContent}`;
let ownTeam = null;

function setOwnTeam(name) {
  ownTeam = name;
  try {
    if (name === null) localStorage.removeItem(OWN_TEAM_KEY);
    else localStorage.setItem(OWN_TEAM_KEY, name);
  } catch {
    // If storage is disabled, the selection lasts until the page is unloaded.
  }
}

try {
  ownTeam = localStorage.getItem(OWN_TEAM_KEY);
} catch {
  // Storage is disabled.
}
