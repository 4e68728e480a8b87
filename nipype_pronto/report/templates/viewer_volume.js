// Slices through a volume whose axes run to the right, the front and the top. NiiVue gets it in colour and with
// those axes, so an oblique grid keeps its own slices. Millimetres come from the true affine.

class VolumeView {
  static async start(nv, geometry, fields, onMove) {
    const view = Object.assign(new VolumeView(), { nv, ...geometry, onMove });
    [view.backdrop, view.features] = await Promise.all([geometry.backdrop, geometry.features].map(unpackSteps));
    // The backdrop has `zoom` points to a voxel along each axis.
    view.fine = view.shape.map((side, axis) => side * view.zoom[axis]);
    const steps = view.sizes.map((size, axis) => size / view.zoom[axis]);
    const affine = [steps[0], 0, 0, 0, 0, steps[1], 0, 0, 0, 0, steps[2], 0, 0, 0, 0, 1];
    const RGBA = 2304, colours = new Uint8Array(4 * view.backdrop.length);
    const file = niivue.NVImage.createNiftiArray(view.fine, steps, affine, RGBA, colours);
    nv.opts.sliceType = view.planes.length > 1 ? nv.sliceTypeMultiplanar : 2 - view.planes[0];
    nv.opts.crosshairWidth = (0.6 * Math.max(...view.shape.map((side, axis) => side * view.sizes[axis]))) / 180;
    nv.opts.crosshairGap = 3 * Math.min(...view.sizes);
    nv.addVolume(await niivue.NVImage.new(file.buffer, "maps.nii"));
    nv.onLocationChange = () => view.moveTo([...nv.scene.crosshairPos].map((at, axis) => Math.floor(at * view.shape[axis])));
    view.inputs = [..."xyz"].map((axis) => fields(axis));
    view.inputs.forEach((input) => (input.onchange = () => view.moveToTyped()));
    return view;
  }

  get placeNames() {
    return ["x_mm", "y_mm", "z_mm"];
  }

  // Each feature that is drawn, and its cells under `placeNames`.
  *places() {
    for (let at = 0; at < this.features.length; at++) {
      if (this.features[at] >= 0) yield [this.features[at], () => this.millimetres(this.voxelAt(at), 2)];
    }
  }

  voxelAt(at) {
    const [wide, deep] = this.shape;
    return [at % wide, Math.floor(at / wide) % deep, Math.floor(at / wide / deep)];
  }

  millimetres(voxel, decimals) {
    return transform(this.affine, voxel).map((mm) => Number(mm.toFixed(decimals)));
  }

  goTo(feature) {
    this.moveTo(this.voxelAt(this.features.indexOf(feature)));
  }

  moveToTyped() {
    const mm = this.inputs.map((input) => input.valueAsNumber);
    if (!mm.every(Number.isFinite)) return;
    const voxel = transform(this.inverse, mm).map(Math.round);
    // What was typed stays, since the other two coordinates may be about to change.
    if (voxel.some((index, axis) => index < 0 || index >= this.shape[axis])) this.onMove(-1);
    else this.moveTo(voxel);
  }

  moveTo(place) {
    const { shape, nv } = this, voxel = place.map((index, axis) => Math.max(0, Math.min(shape[axis] - 1, index)));
    nv.scene.crosshairPos = Float32Array.from(voxel, (index, axis) => (index + 0.5) / shape[axis]);
    nv.drawScene();
    this.millimetres(voxel, 1).forEach((mm, axis) => (this.inputs[axis].value = mm));
    this.onMove(this.features[voxel[0] + shape[0] * (voxel[1] + shape[1] * voxel[2])]);
  }

  paint(shades, palette) {
    const { shape, fine, zoom, features, backdrop } = this, colours = this.nv.volumes[0].img, grey = 255 / this.greys;
    for (let k = 0, at = 0; k < fine[2]; k++) {
      for (let j = 0; j < fine[1]; j++) {
        const row = shape[0] * (Math.floor(j / zoom[1]) + shape[1] * Math.floor(k / zoom[2]));
        for (let i = 0; i < fine[0]; i++, at++) {
          const feature = features[row + Math.floor(i / zoom[0])];
          blend(colours, at, backdrop[at] * grey, palette[feature < 0 ? NO_COLOUR : shades[feature]]);
        }
      }
    }
    this.nv.updateGLVolume();
  }
}

function transform(affine, point) {
  return affine.map((row) => point.reduce((sum, along, axis) => sum + along * row[axis], row[3]));
}
