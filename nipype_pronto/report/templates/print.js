// Printing loses nothing: closed sections open, and a table too wide for the paper shrinks.

const PAPER_PIXELS = 670; // A4 less the margins, and a little to spare.
const PRINT_SCALE = 0.8; // A table's size in print against that on a screen, at most.

addEventListener("beforeprint", () => {
  const closed = [...document.querySelectorAll("details:not([open])")];
  closed.forEach((one) => (one.open = true));
  addEventListener("afterprint", () => closed.forEach((one) => (one.open = false)), { once: true });
  const scale = matchMedia("print").matches ? 1 : PRINT_SCALE;
  for (const table of document.querySelectorAll("table")) {
    table.style.removeProperty("--fit");
    table.style.width = "min-content";
    table.style.setProperty("--fit", Math.min(1, PAPER_PIXELS / (scale * table.offsetWidth)));
    table.style.width = "";
  }
});
