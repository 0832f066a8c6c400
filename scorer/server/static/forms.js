// Progressive enhancement of the server's forms. Each form also works without this script.

// A sign-in link has its token in the fragment. The form is not sent automatically if that would change the team.
function signInFromFragment(form) {
  if (!location.hash.startsWith("#mgt_")) return;
  form.elements.token.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
  if (!form.dataset.team) form.submit();
}

function acceptDroppedFiles(input) {
  const setDragging = (isDragging) => document.body.classList.toggle("dragging", isDragging);
  // The whole page is the drop target, since the browser would open a file that is dropped outside it.
  addEventListener("dragover", (event) => {
    event.preventDefault();
    setDragging(true);
  });
  addEventListener("dragleave", () => setDragging(false));
  addEventListener("drop", (event) => {
    setDragging(false);
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    input.files = event.dataTransfer.files;
    input.dispatchEvent(new Event("change"));
  });
}

function rejectLargeFiles(input) {
  input.addEventListener("change", () => {
    const totalBytes = [...input.files].reduce((sum, file) => sum + file.size, 0);
    input.setCustomValidity(totalBytes > Number(input.dataset.maxBytes) ? input.dataset.tooLargeMessage : "");
    input.reportValidity();
  });
}

// The button stays enabled, so that an interrupted upload can be sent again. The server stores it once.
function showProgress(form) {
  const button = form.querySelector(".button");
  form.addEventListener("submit", () => (button.textContent = "Checking…"));
  addEventListener("pageshow", () => (button.textContent = "Submit"));
}

const signInForm = document.getElementById("sign-in");
if (signInForm) {
  signInFromFragment(signInForm);
  addEventListener("hashchange", () => signInFromFragment(signInForm));
}

const uploadForm = document.getElementById("upload");
if (uploadForm) {
  acceptDroppedFiles(uploadForm.elements.file);
  rejectLargeFiles(uploadForm.elements.file);
  showProgress(uploadForm);
}

const signedInTeam = document.getElementById("signed-in-team");
if (signedInTeam) {
  setOwnTeam(signedInTeam.textContent);
  document.getElementById("sign-out").addEventListener("submit", () => setOwnTeam(null));
}

for (const element of document.querySelectorAll("[data-server-url]")) {
  element.textContent = new URL(element.dataset.serverUrl || ".", location).href.slice(0, -1);
}
document.getElementById("outcome")?.focus();
