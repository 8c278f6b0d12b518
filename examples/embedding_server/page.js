// The panels of the live page. ../http/page.html has the frame, and the functions that this calls.
const TIMELINE_MS = 4000;
const MODEL_COLOURS = ["#2b7bba", "#e08a1e"];
const CAUSES = [["filling", "filling the batch", "#3a9d6b"], ["instance", "no free instance", "#8a63c9"],
                ["pool", "no free pool", "#d1495b"]];

function drawSizes(models) {
  const upTo = (model, le) => growth("weir_model_batch_rows_bucket", { model, le: String(le) });
  const bounds = [1, 2, 4, 8, 16, 32];
  while (bounds.length < 11 && models.some(([it]) => upTo(it, bounds.at(-1)) < upTo(it, "+Inf"))) {
    bounds.push(2 * bounds.at(-1));
  }
  const counts = models.map(([model]) => bounds.map(le => upTo(model, le) - upTo(model, le / 2)));
  const [width, draw] = panel("sizes", 134, models);
  const y = scale(draw, width, Math.max(...counts.flat()));
  const step = (width - LEFT) / bounds.length, bar = 0.8 * step / models.length;
  bounds.forEach((le, i) => {
    const x = LEFT + i * step;
    draw("text", { x: x + step / 2, y: 128, "text-anchor": "middle" }, le > 2 ? `${le / 2 + 1}–${le}` : le);
    models.forEach(([, fill], m) => draw("rect", {
      x: x + 0.1 * step + m * bar, y: y(counts[m][i]), width: bar - 1, height: y(0) - y(counts[m][i]), fill }));
  });
}

function drawWaits(models) {
  const meanMs = (model, cause) => 1000 * growth("weir_model_wait_by_cause_seconds_sum", { model, cause })
    / Math.max(1, growth("weir_model_wait_seconds_count", { model }));
  const waits = models.map(([model]) => CAUSES.map(([cause]) => meanMs(model, cause)));
  const longest = Math.max(1e-3, ...waits.map(parts => parts.reduce((a, b) => a + b)));
  const [width, draw] = panel("waits", 134, CAUSES.map(([, ...key]) => key));
  models.forEach(([model], m) => {
    const parts = CAUSES.map(([cause], c) => `${cause} ${waits[m][c].toFixed(1)} ms`);
    draw("text", { x: 0, y: 26 + 56 * m }, `${model}: ${parts.join(", ")}`);
    CAUSES.reduce((x, [, , fill], c) => {
      const length = width * waits[m][c] / longest;
      draw("rect", { x, y: 32 + 56 * m, width: length, height: 24, fill });
      return x + length;
    }, 0);
  });
}

function drawMemory() {
  const mib = (name, labels) => sample => level(sample, name, labels) / 2 ** 20;
  const activations = { allocator: "activations" };
  const isLimited = select(samples.at(-1), "weir_allocator_limit_bytes", activations).length > 0;
  drawHistory("memory", !isLimited ? [["resident", "#777", mib("process_resident_memory_bytes")]] : [
    ["limit", "#777", mib("weir_allocator_limit_bytes", activations)],
    ["in use", "#3a9d6b", mib("weir_allocator_used_bytes", activations)],
    ["waited for", "#d1495b", mib("weir_allocator_waiting_bytes", activations)]]);
}

function drawTimeline(models, batches) {
  const workers = [...new Set(batches.map(it => it.worker))].sort(), left = 110, row = 26;
  const bottom = 6 + row * Math.max(1, workers.length);
  const [width, draw] = panel("timeline", bottom + 19, []);
  const x = ago => Math.max(left, width - (width - left) * ago / TIMELINE_MS);
  for (let ago = TIMELINE_MS; ago >= 0; ago -= 1000) {
    draw("line", { x1: x(ago), x2: x(ago), y1: 0, y2: bottom });
    draw("text", { x: x(ago), y: bottom + 14, "text-anchor": ago ? "middle" : "end" },
         ago ? `${ago / 1000} s ago` : "now");
  }
  workers.forEach((worker, w) => draw("text", { x: 0, y: 19 + row * w }, worker));
  for (const batch of batches.filter(it => (it.ended_ms_ago ?? 0) < TIMELINE_MS)) {
    const from = x(batch.started_ms_ago), to = x(batch.ended_ms_ago ?? 0);
    const y = 4 + row * workers.indexOf(batch.worker);
    const [, fill] = models.find(([model]) => batch.worker.startsWith(model + "/"));
    draw("rect", { x: from, y, width: Math.max(1, to - from - 1), height: row - 4, rx: 2, fill });
    if (to - from > 17) {
      draw("text", { x: (from + to) / 2, y: y + 15, "text-anchor": "middle", style: "fill:#fff" }, batch.texts);
    }
  }
}

async function drawPanels(sample) {
  const { batches } = JSON.parse(await get("debug/batches"));
  const models = select(sample, "weir_model_waiting_payloads").map(
    ({ labels }, i) => [labels.model, MODEL_COLOURS[i % MODEL_COLOURS.length]]);
  drawHistory("queues", models.map(([model, colour]) =>
    [model, colour, it => level(it, "weir_model_waiting_payloads", { model })]));
  drawSizes(models);
  drawWaits(models);
  drawMemory();
  drawTimeline(models, batches);
  return `${level(sample, "weir_model_completed_total")} texts have run`;
}
