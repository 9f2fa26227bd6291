"use strict";
// Names of recordings, steps and classes reach the page only as text, never as markup.

const byId = (id) => document.getElementById(id);
const all = (selector) => document.querySelectorAll(selector);
const { id, unit, colours, classes, recordings } = JSON.parse(byId("data").textContent);
const savedNames = JSON.parse(byId("names").textContent);

// Names

const draftKey = `stepseg ${id} ${JSON.stringify(savedNames)}`;
let names = [...savedNames];
try {
  names = JSON.parse(localStorage.getItem(draftKey)) ?? names;
} catch {
  // A browser may refuse storage to local files; drafts then last until the page is closed.
}

function showNames() {
  for (const element of all("[data-step]")) {
    element.textContent = names[element.dataset.step];
    element.style.setProperty("--colour", colours[element.dataset.step]);
  }
  byId("saving").hidden = names.every((name, step) => name === savedNames[step]);
}

for (const input of all("[data-rename]")) {
  const step = input.dataset.rename;
  input.value = names[step];
  input.addEventListener("input", () => {
    names[step] = input.value.trim() || savedNames[step];
    showNames();
    try {
      localStorage.setItem(draftKey, JSON.stringify(names));
    } catch {
      // As above.
    }
  });
}

byId("download").addEventListener("click", () => {
  const cell = (name) => `"${name.replace(/^[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
  const lines = names.map((name, step) => `${step},${cell(name)}\r\n`);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["step,name\r\n", ...lines], { type: "text/csv" }));
  link.download = "names.csv";
  link.click();
});

// Timelines. Only the rows in view hold a drawing, so a thousand cost little more than thirty.

const STEP_HEIGHT = 17;
const TRUTH_HEIGHT = 6;
const startOf = (recording) => recording.steps[1][0];
const lengthOf = (recording) => recording.steps[1].at(-1) - startOf(recording);
const lengths = Float64Array.from(recordings, lengthOf).sort();
const [shortest, typical, longest] = [0, lengths.length >> 1, -1].map((place) => lengths.at(place));
const mostSteps = recordings.reduce((most, { steps }) => Math.max(most, steps[0].length), 0);
const DEEPEST_ZOOM = Math.max(20, mostSteps / 2, longest / shortest);
const inView = new Set();

// The part of the whole width that is shown, as fractions of it.
function view() {
  const width = DEEPEST_ZOOM ** -byId("zoom").value;
  return { left: byId("position").value * (1 - width), width };
}

// The times at a recording's left edge and across its width.
function shownOf(recording) {
  const whole = byId("stretch").checked ? lengthOf(recording) : longest;
  const { left, width } = view();
  return { from: startOf(recording) + left * whole, span: width * whole };
}

function draw(canvas) {
  const recording = recordings[canvas.dataset.recording];
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const [pen, { width }, { from, span }] = [canvas.getContext("2d"), canvas, shownOf(recording)];
  pen.scale(1, devicePixelRatio);
  const x = (time) => Math.min(Math.max(Math.round(((time - from) / span) * width), 0), width);
  const paint = (start, end, colour, top, height) => {
    if (x(start) === x(end)) return;
    pen.fillStyle = colour;
    pen.fillRect(x(start), top, x(end) - x(start), height);
  };
  const paintAll = ([labels, times], colourOf, top, height) =>
    labels.forEach((label, i) => paint(times[i], times[i + 1], colourOf(label), top, height));

  paintAll(recording.steps, (label) => colours[label] ?? "transparent", 0, STEP_HEIGHT);
  if (recording.truth) paintAll(recording.truth, (c) => classes[c][1], STEP_HEIGHT + 1, TRUTH_HEIGHT);
  const sure = atob(recording.sure);
  const edge = (bin) => startOf(recording) + (bin / sure.length) * lengthOf(recording);
  pen.globalCompositeOperation = "destination-out";
  for (let bin = 0; bin < sure.length; bin++) {
    const doubt = 1 - sure.charCodeAt(bin) / 100;
    if (doubt) paint(edge(bin), edge(bin + 1), "rgb(0 0 0 / 0.85)", 0, doubt * STEP_HEIGHT);
  }
}

function drawAxis() {
  const [whole, suffix] = byId("stretch").checked ? [100, "%"] : [longest, ` ${unit}`];
  const [from, span] = [view().left * whole, view().width * whole];
  const power = 10 ** Math.floor(Math.log10(span / 8));
  const gap = power * [1, 2, 5, 10].find((factor) => span / (power * factor) <= 8);
  const ticks = [];
  for (let value = gap * Math.ceil(from / gap); value < from + 0.94 * span; value += gap) {
    const tick = document.createElement("span");
    tick.style.left = `${(100 * (value - from)) / span}%`;
    tick.textContent = value.toLocaleString("en") + suffix;
    ticks.push(tick);
  }
  byId("axis").replaceChildren(...ticks);
}

function redraw() {
  byId("panning").hidden = view().width === 1;
  inView.forEach(draw);
  drawAxis();
}

const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      inView[isIntersecting ? "add" : "delete"](target);
      if (isIntersecting) draw(target);
      else target.width = 0;
    }
  },
  { root: byId("rows"), rootMargin: "400px" },
);

const rows = recordings.map((recording, index) => {
  const [row, name, canvas] = ["div", "span", "canvas"].map((tag) => document.createElement(tag));
  row.className = recording.videos ? "row playable" : "row";
  row.id = `recording-${index}`;
  name.textContent = name.title = recording.name;
  canvas.dataset.recording = index;
  canvas.width = 0;
  row.append(name, canvas);
  byId("rows").append(row);
  watcher.observe(canvas);
  return row;
});
byId("rows").style.setProperty("--row", `${STEP_HEIGHT + (classes.length ? TRUTH_HEIGHT + 1 : 0) + 5}px`);

byId("filter").addEventListener("input", ({ target }) => {
  const wanted = target.value.toLowerCase();
  rows.forEach((row, i) => (row.hidden = !recordings[i].name.toLowerCase().includes(wanted)));
});
for (const control of ["stretch", "zoom", "position"]) byId(control).addEventListener("input", redraw);
byId("rows").addEventListener("wheel", (event) => {
  const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
  if (event.target.tagName !== "CANVAS" || !(event.ctrlKey || isSideways)) return;
  event.preventDefault();
  // The moment under the pointer stays there. A browser reports a pinch as Ctrl and the wheel.
  const [across, moved] = [event.offsetX, event.deltaX].map((x) => x / event.target.clientWidth);
  const moment = view().left + (across + moved) * view().width;
  if (event.ctrlKey) byId("zoom").value -= event.deltaY / 200 / Math.log(DEEPEST_ZOOM);
  const { width } = view();
  byId("position").value = width < 1 ? (moment - across * width) / (1 - width) : 0;
  redraw();
});
addEventListener("resize", redraw);
addEventListener("beforeprint", () => all("#rows canvas").forEach(draw));

function segmentAt([labels, times], time) {
  const i = times.findLastIndex((start) => start <= time);
  return i >= 0 && i < labels.length ? { label: labels[i], start: times[i], end: times[i + 1] } : null;
}

// The recording and the time under the pointer, on a timeline or a typical frame.
function pointedAt({ target, offsetX }) {
  const index = target.dataset?.recording;
  if (index === undefined) return {};
  const recording = recordings[index];
  const { from, span } = shownOf(recording);
  const time = Number(target.dataset.time ?? from + (offsetX / target.clientWidth) * span);
  return { index, recording, time, segment: segmentAt(recording.steps, time) };
}

function describe({ label, start, end }) {
  const [from, to] = [start, end].map((time) => time.toLocaleString("en", { maximumFractionDigits: 2 }));
  return `${label < 0 ? "no data" : `step ${names[label]}`}, ${from} to ${to} ${unit}`;
}

byId("rows").addEventListener("mousemove", (event) => {
  const { recording, time, segment } = pointedAt(event);
  const tip = byId("tip");
  tip.hidden = !segment;
  if (!segment) return;
  const sure = atob(recording.sure);
  const bin = Math.floor(((time - startOf(recording)) / lengthOf(recording)) * sure.length);
  const truth = recording.truth && segmentAt(recording.truth, time);
  const lines = [recording.name, describe(segment), `probability here: ${sure.charCodeAt(bin)}%`];
  tip.textContent = [...lines, ...(truth ? [`truth: ${classes[truth.label][0]}`] : [])].join("\n");
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${event.clientY + 16}px`;
});
byId("rows").addEventListener("mouseleave", () => (byId("tip").hidden = true));

// The player tries the original video, and then the preview, which any browser can play.

const video = document.querySelector("video");
let playing = null;

function previewOf(index) {
  const embedded = byId(`preview-${index}`);
  if (!embedded) return [];
  const bytes = Uint8Array.from(atob(embedded.textContent), (letter) => letter.charCodeAt(0));
  return [URL.createObjectURL(new Blob([bytes], { type: "video/webm" }))];
}

function tryNextSource() {
  const { sources } = playing.recording;
  if (sources.length > 1) video.src = sources.splice(0, 2, sources[1])[1];
  else byId("playing").textContent = `${playing.recording.name}: the video could not be opened`;
}

function stopAtEnd() {
  if (video.paused || !playing.segment) return;
  if (video.currentTime < playing.segment.end) return requestAnimationFrame(stopAtEnd);
  video.pause();
  playing.segment = null; // Pressing play then goes on past it.
}

addEventListener("click", (event) => {
  const { index, recording, segment } = pointedAt(event);
  if (!segment || !recording.videos) return;
  recording.sources ??= [...recording.videos, ...previewOf(index)];
  playing = { recording, segment };
  byId("playing").textContent = `${recording.name}: ${describe(segment)}`;
  byId("player").hidden = false;
  video.src = recording.sources[0];
});
video.addEventListener("error", tryNextSource);
video.addEventListener("playing", stopAtEnd);
video.addEventListener("loadedmetadata", () => {
  if (!video.videoWidth) return tryNextSource(); // Only its sound can be decoded.
  video.currentTime = playing.segment?.start ?? 0;
  video.play().catch(() => {}); // A newer click interrupts it.
});
byId("close").addEventListener("click", () => {
  video.pause();
  byId("player").hidden = true;
});

byId("stretch").checked = longest > 10 * typical; // Or most bars would be slivers.
showNames();
redraw();
