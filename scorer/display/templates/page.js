// A button in a table header sorts the rows by the `data-key` of their cells in that column.
// The first click uses the header's `data-first` direction, ascending by default. Ties keep the document order.

function compareKeys(left, right, isText) {
  return isText ? left.localeCompare(right, undefined, { numeric: true }) : left - right;
}

function sortRows(table, rows, header) {
  const opposite = { ascending: "descending", descending: "ascending" };
  const direction = opposite[header.getAttribute("aria-sort")] ?? header.dataset.first ?? "ascending";
  table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", direction);

  const sign = direction === "ascending" ? 1 : -1;
  const isText = header.classList.contains("name");
  const getKey = (row) => row.cells[header.cellIndex].dataset.key;
  const sorted = rows.filter(getKey).sort((left, right) => sign * compareKeys(getKey(left), getKey(right), isText));
  table.tBodies[0].append(...sorted, ...rows.filter((row) => !getKey(row)));
  table.dispatchEvent(new Event("sorted"));
}

for (const table of document.querySelectorAll("table:has(thead button)")) {
  const rows = [...table.tBodies[0].rows];
  for (const button of table.querySelectorAll("thead button")) {
    button.addEventListener("click", () => sortRows(table, rows, button.closest("th")));
  }
}
