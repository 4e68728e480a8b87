// One hemisphere at a time, since inflated ones overlap. A large mesh is drawn with merged vertices, each in the
// strongest colour among them, but every vertex keeps its own number and values.

const CORTEX_GREY = 170, CORTEX_MM = 170;

class SurfaceView {
  static async start(nv, geometry, fields, onMove) {
    const view = Object.assign(new SurfaceView(), { nv, onMove, menu: fields("side"), input: fields("vertex") });
    view.sides = await Promise.all(geometry.hemispheres.map((record) => view.unpackSide(record, geometry.steps)));
    view.sides.forEach(({ side }) => view.menu.add(new Option(side)));
    Object.assign(nv.opts, { sliceType: nv.sliceTypeRender, show3Dcrosshair: true });
    nv.opts.crosshairWidth = 0.7;
    nv.onLocationChange = ({ mm }) => view.moveTo(view.side, view.side.shown[view.side.mesh.indexNearestXYZmm(...mm)[0]]);
    view.menu.onchange = view.input.onchange = () => {
      const side = view.sides[view.menu.selectedIndex], vertex = view.input.valueAsNumber;
      view.face(side, Math.max(0, Math.min(side.features.length - 1, Math.round(vertex) || 0)));
    };
    return view;
  }

  async unpackSide(record, steps) {
    const names = ["points", "faces", "merged", "features"];
    const [points, faces, merged, features] = await Promise.all(names.map((name) => unpackSteps(record[name])));
    const byRows = (columns) => columns.map((_, at) => columns[(at % 3) * (columns.length / 3) + Math.floor(at / 3)]);
    const places = Float32Array.from(byRows(points), (along) => (along * CORTEX_MM) / steps);
    // NiiVue takes a mesh that is not opaque for a bundle of fibres.
    const colours = new Uint8Array((4 * points.length) / 3).fill(255);
    const mesh = new niivue.NVMesh(places, Uint32Array.from(byRows(faces)), record.side, colours, 1, true, this.nv.gl);
    mesh.meshShaderIndex = this.nv.meshShaderNameToNumber("Matte");
    // `shown` is the vertex that each drawn one stands for.
    return { side: record.side, mesh, merged, features, shown: new Int32Array(points.length / 3) };
  }

  get placeNames() {
    return ["hemisphere", "vertex"];
  }

  // Each feature that is drawn, and its cells under `placeNames`.
  *places() {
    for (const { side, features } of this.sides) {
      for (const [vertex, feature] of features.entries()) if (feature >= 0) yield [feature, () => [side, vertex]];
    }
  }

  goTo(feature) {
    const side = this.sides.find(({ features }) => features.includes(feature));
    if (side) return this.face(side, side.features.indexOf(feature));
    if (!this.side) this.face(this.sides[0], 0);
    this.input.value = "";
    this.onMove(feature, "Not on the cortex");
  }

  // Show the side of the hemisphere that a vertex is on, turned a little towards it.
  face(side, vertex) {
    const { extentsMin, extentsMax } = side.mesh, degrees = 180 / Math.PI;
    const [x, y, z] = this.pointOf(side, vertex).map((along, axis) => {
      return (2 * (along - extentsMin[axis])) / (extentsMax[axis] - extentsMin[axis]) - 1;
    });
    this.nv.scene.renderAzimuth = Math.atan2(x < 0 ? 1 : -1, -(y ** 3)) * degrees;
    this.nv.scene.renderElevation = Math.atan(z ** 3) * degrees;
    this.moveTo(side, vertex);
  }

  pointOf({ mesh, merged }, vertex) {
    return [...mesh.pts.subarray(3 * merged[vertex], 3 * merged[vertex] + 3)];
  }

  moveTo(side, vertex) {
    [this.side, this.nv.meshes, this.menu.value, this.input.value] = [side, [side.mesh], side.side, vertex];
    this.nv.scene.crosshairPos = this.nv.mm2frac(this.pointOf(side, vertex));
    this.nv.drawScene();
    this.onMove(side.features[vertex]);
  }

  paint(shades, palette) {
    for (const { mesh, merged, features, shown } of this.sides) {
      const strongest = new Int16Array(shown.length).fill(-1);
      features.forEach((feature, vertex) => {
        const shade = feature < 0 ? NO_COLOUR : shades[feature], drawn = merged[vertex];
        if (Math.abs(shade - NO_COLOUR) <= strongest[drawn]) return;
        [strongest[drawn], shown[drawn]] = [Math.abs(shade - NO_COLOUR), vertex];
        blend(mesh.rgba255, drawn, CORTEX_GREY, palette[shade]);
      });
      mesh.updateMesh(this.nv.gl);
    }
    this.nv.drawScene();
  }
}
