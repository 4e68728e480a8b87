// Saving the files and figures that are inside the page. PNG and PDF are drawn here from the SVG.

const FIGURE_DPI = 600, CSS_DPI = 96, POINTS_PER_INCH = 72;
const MOST_PIXELS = 12e6; // Phones refuse a much larger canvas.

function saveFile(name, content) {
  const url = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60000);
}

async function figureAs(format, image) {
  const svg = decodeURIComponent(image.src.slice(image.src.indexOf(",") + 1));
  if (format === "svg") return svg;
  const [wide, high] = [image.naturalWidth / CSS_DPI, image.naturalHeight / CSS_DPI];
  const dpi = Math.min(FIGURE_DPI, Math.sqrt(MOST_PIXELS / (wide * high)));
  const canvas = document.createElement("canvas");
  [canvas.width, canvas.height] = [Math.round(wide * dpi), Math.round(high * dpi)];
  canvas.getContext("2d", { willReadFrequently: true }).drawImage(image, 0, 0, canvas.width, canvas.height);
  if (format === "pdf") return canvasAsPdf(canvas, wide * POINTS_PER_INCH, high * POINTS_PER_INCH);
  return new Promise((resolve) => canvas.toBlob(resolve, "image/png"));
}

document.addEventListener("click", async ({ target }) => {
  const { file, format } = target.dataset;
  if (file) {
    const carried = [...document.querySelectorAll("[data-content]")].find((one) => one.dataset.content === file);
    saveFile(file, await unpackBytes(carried.textContent));
  } else if (format) {
    const figure = target.closest("figure"), name = figure.dataset.path.split("/").pop().replace(/svg$/, format);
    saveFile(name, await figureAs(format, figure.querySelector("img")));
  }
});
