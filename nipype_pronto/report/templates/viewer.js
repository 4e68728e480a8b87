// The viewer's menus and readout, and the table rows that lead to it. Every number comes from ContrastMaps, and
// NiiVue only draws. A viewer starts when it is first needed, since that takes a moment.

const NIIVUE_OPTIONS = {
  logLevel: "error", loadingText: "", isNearestInterpolation: true, dragAndDropEnabled: false, dragMode: 0,
  scrollRequiresFocus: true, viewModeHotKey: "", clipPlaneHotKey: "", multiplanarShowRender: 0,
  crosshairColor: [0.3, 0.9, 0.55, 1], crosshairWidthUnit: "mm", fontColor: [1, 1, 1, 1],
};
let niivueLoaded;

// The page's policy allows exactly this script, by its hash.
async function loadNiivue() {
  const code = new TextDecoder().decode(await unpackBytes(document.getElementById("niivue").textContent));
  document.head.append(Object.assign(document.createElement("script"), { textContent: code }));
}

function element(tag, parent, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
}

function formatNumber(value) {
  if (value === undefined) return "–";
  if (Number.isNaN(value)) return "n/a";
  return value && Math.abs(value) < 1e-4 ? value.toExponential() : String(value);
}

class Viewer {
  static async start(root) {
    const viewer = Object.assign(new Viewer(), { root, data: JSON.parse(root.querySelector("script").textContent) });
    const { data } = viewer, field = (name) => root.querySelector(`[name=${name}]`);
    root.dataset.state = "busy";
    if (!document.createElement("canvas").getContext("webgl2")) throw new Error("This browser has no WebGL 2.");
    await (niivueLoaded ??= loadNiivue());
    const nv = new niivue.Niivue(NIIVUE_OPTIONS);
    await nv.attachToCanvas(root.querySelector(".picture canvas"), false);
    const View = data.geometry.kind === "volume" ? VolumeView : SurfaceView;
    viewer.view = await View.start(nv, data.geometry, field, (...place) => viewer.read(...place));
    viewer.regions = data.regions && (await unpackIntegers(data.regions));
    [viewer.contrastMenu, viewer.layerMenu] = [field("contrast"), field("layer")];
    data.contrasts.forEach(({ name }) => viewer.contrastMenu.add(new Option(name)));
    viewer.contrastMenu.onchange = () => viewer.show(viewer.contrastMenu.selectedIndex);
    viewer.layerMenu.onchange = () => viewer.paint();
    field("table").onclick = () => viewer.saveTable();
    await viewer.show(data.first, data.contrasts[data.first].start);
    return viewer;
  }

  // Show a contrast, and go to a feature if one is given.
  async show(index, feature) {
    this.root.dataset.state = "busy";
    const record = this.data.contrasts[index];
    if (record !== this.record) {
      const maps = await ContrastMaps.unpack(this.data, record);
      const stats = maps.layers.map(({ stat }) => stat), lead = maps.layers[stats.indexOf(record.lead)];
      const wanted = this.layerMenu.value || (lead?.ticks.length ? lead.stat : "");
      this.layerMenu.replaceChildren(...maps.layers.map(({ title, stat }) => new Option(title, stat)));
      this.layerMenu.selectedIndex = Math.max(0, stats.indexOf(wanted));
      [this.maps, this.record, this.contrastMenu.selectedIndex] = [maps, record, index];
      this.paint();
    }
    if (feature === undefined) this.read(this.feature, this.remark);
    else this.view.goTo(feature);
    this.root.dataset.state = "ready";
  }

  paint() {
    const layer = this.maps.layers[this.layerMenu.selectedIndex];
    const [bar, labels] = this.root.querySelector(".scale").children, colours = this.data.bars[layer.least ? 1 : 0];
    this.view.paint(this.maps.shades(layer), this.data.palette);
    bar.width = colours.length;
    const pixels = Uint8ClampedArray.from(colours.flatMap((colour) => [...colour, 255]));
    bar.getContext("2d").putImageData(new ImageData(pixels, colours.length), 0, 0);
    labels.replaceChildren();
    for (const [place, text] of layer.ticks.length ? layer.ticks : [[0, "none significant"]]) {
      element("span", labels, text).style.left = `${50 + 50 * place}%`;
    }
  }

  regionOf(feature) {
    return this.data.regionNames[this.regions?.[feature] ?? 0];
  }

  read(feature, remark) {
    [this.feature, this.remark] = [feature, remark];
    const list = this.root.querySelector(".values");
    this.root.querySelector("output").textContent = feature < 0 ? "Outside the mask" : remark ?? this.regionOf(feature);
    list.replaceChildren();
    for (const layer of this.maps.layers) {
      const row = element("div", list), value = feature < 0 ? undefined : this.maps.value(layer, feature);
      element("dt", row, layer.title);
      // A corrected p-value is held wherever it is significant.
      const above = feature >= 0 && value === undefined && layer.corrected;
      element("dd", row, above ? `> ${this.data.threshold}` : formatNumber(value));
    }
  }

  // A row for each feature at which the page holds every map.
  saveTable() {
    const { maps, view } = this, named = Boolean(this.regions);
    // As in the other tables, a name must not run as a formula in a spreadsheet.
    const asText = (name) => `"${name.replace(/^\s*[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
    const lines = [[...view.placeNames, ...(named ? ["region"] : []), ...maps.layers.map(({ stat }) => stat)].join("\t")];
    for (const [feature, place] of view.places()) {
      if (maps.layers.some((layer) => maps.code(layer, feature) === undefined)) continue;
      const region = named ? [asText(this.regionOf(feature) || "n/a")] : [];
      lines.push([...place(), ...region, ...maps.layers.map((layer) => formatNumber(maps.value(layer, feature)))].join("\t"));
    }
    saveFile(`${this.record.stem}values.tsv`, lines.join("\n") + "\n");
  }
}

for (const root of document.querySelectorAll(".viewer")) {
  let started;
  const giveUp = (error) => {
    root.dataset.state = "absent";
    console.warn(error);
  };
  const start = () => (started ??= Viewer.start(root).catch(giveUp));
  new IntersectionObserver((seen) => seen.some((one) => one.isIntersecting) && start(), { rootMargin: "300px" }).observe(root);
  root.closest(".modality").addEventListener("click", async ({ target, currentTarget }) => {
    const row = target.closest("tr"), link = row?.querySelector("[data-feature]");
    if (!link) return;
    const starting = start();
    root.scrollIntoView({ block: "center" });
    await (await starting)?.show(Number(link.dataset.contrast), Number(link.dataset.feature));
    currentTarget.querySelector("[aria-current]")?.removeAttribute("aria-current");
    row.setAttribute("aria-current", "true");
  });
}
