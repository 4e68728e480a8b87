// A PDF of one page that holds a canvas, without loss. Its size is in points.

async function canvasAsPdf(canvas, width, height) {
  const rgba = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
  const rgb = new Uint8Array((rgba.length / 4) * 3);
  for (let from = 0, to = 0; from < rgba.length; from++) if (from % 4 < 3) rgb[to++] = rgba[from];
  const stream = (entries, content) => [`<< ${entries} /Length ${content.length} >>\nstream\n`, content, "\nendstream"];
  const objects = [
    ["<< /Type /Catalog /Pages 2 0 R >>"],
    ["<< /Type /Pages /Kids [3 0 R] /Count 1 >>"],
    [`<< /Type /Page /Parent 2 0 R /MediaBox [0 0 ${width} ${height}] /Contents 4 0 R`,
      " /Resources << /XObject << /Figure 5 0 R >> >> >>"],
    stream("", `${width} 0 0 ${height} 0 0 cm /Figure Do`),
    stream(
      `/Type /XObject /Subtype /Image /Width ${canvas.width} /Height ${canvas.height}` +
        " /ColorSpace /DeviceRGB /BitsPerComponent 8 /Filter /FlateDecode",
      await pipeBytes(rgb, new CompressionStream("deflate")),
    ),
  ];
  const parts = ["%PDF-1.4\n"], written = () => parts.reduce((sum, part) => sum + part.length, 0);
  let places = "0000000000 65535 f \n";
  objects.forEach((object, index) => {
    places += `${String(written()).padStart(10, "0")} 00000 n \n`;
    parts.push(`${index + 1} 0 obj\n`, ...object, "\nendobj\n");
  });
  const count = objects.length + 1;
  parts.push(`xref\n0 ${count}\n${places}trailer\n<< /Size ${count} /Root 1 0 R >>\nstartxref\n${written()}\n%%EOF\n`);
  return new Blob(parts, { type: "application/pdf" });
}
