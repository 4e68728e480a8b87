// Reading what packing.py wrote.

async function unpackBytes(text) {
  const letters = atob(text), packed = new Uint8Array(letters.length);
  for (let at = 0; at < letters.length; at++) packed[at] = letters.charCodeAt(at);
  return pipeBytes(packed, new DecompressionStream("deflate"));
}

async function pipeBytes(bytes, transform) {
  return new Uint8Array(await new Response(new Blob([bytes]).stream().pipeThrough(transform)).arrayBuffer());
}

async function unpackIntegers(text) {
  const planes = await unpackBytes(text), count = planes.length / 4, values = new Int32Array(count);
  for (let at = 0; at < count; at++) {
    values[at] = planes[at] | (planes[count + at] << 8) | (planes[2 * count + at] << 16) | (planes[3 * count + at] << 24);
  }
  return values;
}

async function unpackSteps(text) {
  const values = await unpackIntegers(text);
  for (let at = 0, sum = 0; at < values.length; at++) values[at] = sum += (values[at] >>> 1) ^ -(values[at] & 1);
  return values;
}

// One of the integers of pack_numbers, as the number that it stands for.
function decodeNumber(code) {
  if (code < 2) return code ? NaN : 0;
  const rank = (code >> 1) - 1, size = (100 + (rank % 900)) * 10 ** (Math.floor(rank / 900) - 302);
  return Number((code & 1 ? -size : size).toPrecision(3));
}
