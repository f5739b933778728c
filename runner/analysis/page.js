// A click on a column's name sorts by it, and a second one reverses. Empty cells stay last.
const words = new Intl.Collator("en", { numeric: true });
for (const head of document.querySelectorAll("th")) {
  head.addEventListener("click", () => {
    const sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of head.parentNode.cells) other.removeAttribute("aria-sort");
    head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const body = head.closest("table").tBodies[0];
    const keyed = [...body.rows].map((row) => {
      const cell = row.cells[head.cellIndex];
      return { row, key: cell.dataset.value ?? cell.textContent };
    });
    keyed.sort(({ key: a }, { key: b }) => {
      if (a === "" || b === "") return (a === "") - (b === "");
      if (isNaN(a) !== isNaN(b)) return isNaN(a) - isNaN(b);
      return sign * (isNaN(a) ? words.compare(a, b) : a - b);
    });
    body.append(...keyed.map(({ row }) => row));
  });
}
