// The panels of the live page. ../http/page.html has the frame, and the functions that this calls.
const STEPS_MS = 10000;
const BLUE = "#2b7bba", ORANGE = "#e08a1e", GREEN = "#3a9d6b", PURPLE = "#8a63c9", RED = "#d1495b";

function drawSteps(all) {
  // The window ends with the last step, so that an idle server still shows what it did.
  const idle = all.length ? all.at(-1).started_ms_ago - all.at(-1).ms : 0;
  const steps = all.filter(it => it.started_ms_ago - it.ms - idle < STEPS_MS);
  const [width, draw] = panel("steps", 134, [["generation", BLUE], ["prompts", ORANGE]]);
  const y = scale(draw, width, Math.max(0, ...steps.map(it => it.generation_tokens + it.prompt_tokens)));
  const x = ago => Math.max(LEFT, width - (width - LEFT) * (ago - idle) / STEPS_MS);
  for (const { started_ms_ago, ms, generation_tokens, prompt_tokens } of steps) {
    const from = x(started_ms_ago), span = x(started_ms_ago - ms) - from;
    const bar = (low, high, fill) => high > low && draw("rect", {
      class: "step", x: from, y: y(high), width: Math.max(span - 1, 0.7 * span), height: y(low) - y(high), fill });
    bar(0, generation_tokens, BLUE);
    bar(generation_tokens, generation_tokens + prompt_tokens, ORANGE);
  }
  draw("text", { x: LEFT, y: 128 }, `${Math.round((idle + STEPS_MS) / 1000)} s ago`);
  draw("text", { x: width, y: 128, "text-anchor": "end" }, idle < 1000 ? "now" : `${Math.round(idle / 1000)} s ago`);
}

// A labelled bar for each [label, colour, value].
function drawBars(id, unit, bars) {
  const [width, draw] = panel(id, 112, []);
  const left = 170, most = Math.max(1, ...bars.map(([, , value]) => value));
  bars.forEach(([label, fill, value], row) => {
    const length = (width - left - 70) * value / most, top = 4 + 27 * row;
    draw("text", { x: 0, y: top + 15 }, label);
    draw("rect", { x: left, y: top, width: length, height: 21, fill });
    draw("text", { x: left + length + 6, y: top + 15 }, `${Math.round(value)}${unit}`);
  });
}

async function drawPanels(sample) {
  drawSteps(JSON.parse(await get("debug/steps")).steps);

  const blocks = state => it => level(it, "weir_generator_cache_blocks", { state });
  drawHistory("cache", [["in use", BLUE, blocks("used")], ["cached prefixes", GREEN, blocks("cached")],
                        ["free", "#777", blocks("free")]]);

  const sequences = state => it => level(it, "weir_generator_sequences", { state });
  drawHistory("sequences", [["running", BLUE, sequences("running")], ["waiting", ORANGE, sequences("waiting")],
                            ["preempted", RED, sequences("preempted")],
                            ["paused", PURPLE, it => level(it, "weir_generator_paused_sequences")]]);

  const tokens = kind => growth("weir_generator_tokens_total", { kind });
  drawBars("tokens", "", [["generated", BLUE, tokens("generated")], ["prompts, computed", ORANGE, tokens("prompt")],
                          ["prompts, from the cache", GREEN, tokens("reused")],
                          ["computed again", RED, tokens("recomputed")]]);

  const wait = cause => 1000 * growth("weir_generator_wait_by_cause_seconds_sum", { cause })
    / Math.max(1, growth("weir_generator_wait_seconds_count"));
  drawBars("waits", " ms", [["the next step", BLUE, wait("step")], ["room in a step", ORANGE, wait("budget")],
                            ["cache memory", RED, wait("memory")], ["too many running", PURPLE, wait("running")]]);

  return `${level(sample, "weir_generator_tokens_total", { kind: "generated" })} tokens generated`;
}
