// The values and colours of one contrast's maps. viewer/layers.py says which values the page holds.

const NO_COLOUR = 127; // The middle of the palette.

class ContrastMaps {
  static async unpack(data, record) {
    const maps = Object.assign(new ContrastMaps(), { data, standIns: await unpackSteps(data.standIns) });
    let count = 0;
    // Where each feature is in a layer that is not whole, or -1.
    maps.slots = new Int32Array(await unpackBytes(record.held)).map((held) => (held ? count++ : -1));
    maps.layers = await Promise.all(
      record.layers.map(async (layer) => ({ ...layer, codes: await unpackIntegers(layer.values) })),
    );
    return maps;
  }

  code(layer, feature) {
    return layer.codes[layer.whole ? feature : this.slots[feature]];
  }

  // A map's value, or undefined where the page does not hold it.
  value(layer, feature) {
    const code = this.code(layer, feature);
    if (code === undefined) return undefined;
    return layer.least ? Math.abs(decodeNumber(code)) : decodeNumber(code);
  }

  // Each feature's place in the palette, on the scale of figures/overlays.py.
  shades(layer) {
    const { count, threshold, leastShade } = this.data, shades = new Uint8Array(count), known = new Map();
    const scaled = (value) => {
      if (!layer.least) return Math.max(-1, Math.min(1, (value - layer.centre) / layer.limit));
      if (Math.abs(value) > threshold) return 0;
      const depth = Math.min(1, Math.log(Math.abs(value) / threshold) / Math.log(layer.least / threshold));
      return Math.sign(value) * (leastShade + (1 - leastShade) * depth);
    };
    for (let feature = 0; feature < count; feature++) {
      // Every significant feature is held, so one that is not must not borrow a corrected p-value's colour.
      const code = this.code(layer, feature) ?? (layer.corrected ? 1 : this.code(layer, this.standIns[feature]));
      if (!known.has(code)) known.set(code, Math.round(NO_COLOUR * (1 + (scaled(decodeNumber(code)) || 0))));
      shades[feature] = known.get(code);
    }
    return shades;
  }
}

// Write the grey, seen through a shade of the palette, at one place of an array of RGBA.
function blend(colours, place, grey, shade) {
  const cover = shade[3] / 255;
  for (let band = 0; band < 3; band++) colours[4 * place + band] = grey * (1 - cover) + shade[band] * cover;
  colours[4 * place + 3] = 255;
}
