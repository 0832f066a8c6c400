// Each answer has its own localStorage key, so that two tabs never overwrite each other's answers.
{
  const form = document.querySelector("form");
  const questionIds = new Set([...form.querySelectorAll("input")].map((input) => input.name));
  const getAnswers = () => [...new FormData(form)];

  function showProgress(suffix = "") {
    const bar = form.querySelector("progress");
    bar.value = getAnswers().length;
    document.getElementById("status").textContent = `${bar.value} of ${bar.max} answered${suffix}`;
  }

  // A browser may deny storage to a file: URL or a private window.
  function useStorage(callback) {
    try {
      callback(localStorage);
    } catch {
      document.getElementById("storage-note").textContent =
        "This browser cannot store your answers, so do not close or reload the page before you save them.";
    }
    showProgress();
  }

  function restoreAnswers() {
    useStorage((storage) => {
      for (const input of form.querySelectorAll("input")) input.checked = storage.getItem(input.name) === input.value;
    });
  }

  addEventListener("pageshow", restoreAnswers);
  addEventListener("storage", restoreAnswers);

  form.addEventListener("change", ({ target }) => useStorage((storage) => storage.setItem(target.name, target.value)));

  form.addEventListener("reset", (event) => {
    event.preventDefault();
    if (!confirm(`Delete your ${getAnswers().length} answers from this browser? This cannot be undone.`)) return;
    for (const input of form.querySelectorAll("input")) input.checked = false;
    useStorage((storage) => questionIds.forEach((id) => storage.removeItem(id)));
  });

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const lines = getAnswers().map(([id, label]) => JSON.stringify({ id, label: Number(label) }) + "\n");
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob(lines));
    link.download = "answers.jsonl";
    link.click();
    showProgress(`. Saved as ${link.download} in your downloads.`);
  });
}
