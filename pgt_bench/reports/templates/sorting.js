"use strict";
// A heading's button sorts its table by the cells' data-value. Cells without one go last, in either direction.

function sortBy(heading) {
  const table = heading.closest("table");
  const reversed = { ascending: "descending", descending: "ascending" };
  const direction = reversed[heading.getAttribute("aria-sort")] ?? heading.dataset.first;
  const valueOf = (row) => row.cells[heading.cellIndex].dataset.value;
  const compare = "text" in heading.dataset ? (a, b) => a.localeCompare(b, "en", { numeric: true }) : (a, b) => a - b;
  const rows = [...table.tBodies[0].rows];
  const valued = rows.filter(valueOf);
  valued.sort((a, b) => compare(valueOf(a), valueOf(b)) * (direction === "ascending" ? 1 : -1));
  table.tBodies[0].append(...valued, ...rows.filter((row) => !valueOf(row)));
  table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction);
}

for (const heading of document.querySelectorAll("th[data-first]")) heading.onclick = () => sortBy(heading);
