import { $, ask, element, picture, when } from "/util.js";

let key; // One list for each index.

const load = () => JSON.parse(localStorage.getItem(key)) ?? { topic: "1", pins: [] };

export const isPinned = (id) => {
  const { topic, pins } = load();
  return pins.some((pin) => pin.photo.id === id && pin.topic === topic);
};

/** Reads before it writes, so that two tabs do not undo each other's pins. */
function change(edit) {
  const saved = load();
  edit(saved);
  localStorage.setItem(key, JSON.stringify(saved));
  showPinned();
}

export function togglePin({ id, image, time, picture, caption }) {
  change(({ topic, pins }) => {
    const place = pins.findIndex((pin) => pin.photo.id === id && pin.topic === topic);
    if (place >= 0) pins.splice(place, 1);
    else pins.push({ topic, photo: { id, image, time, picture, caption: caption.slice(0, 200) } });
  });
}

function showPinned() {
  $("pin-count").textContent = load().pins.length;
  for (const button of document.querySelectorAll("[data-action=pin]")) {
    button.ariaPressed = isPinned(button.dataset.id);
  }
}

function row({ topic, photo }, place) {
  const edit = (label, className, focused, apply) =>
    element("button", {
      className,
      disabled: focused < 0,
      onclick() {
        change(({ pins }) => apply(pins));
        review();
        ($("pin-list").children[focused]?.querySelector(`.${className}:enabled`) ?? $("topic")).focus();
      },
    }, label);
  const field = element("input", { className: "topic", value: topic });
  field.oninput = () => change(({ pins }) => { pins[place].topic = field.value.trim(); });
  return element("li", {},
    element("span", { className: "frame" }, picture(photo)),
    element("span", { className: "name" }, element("b", {}, when(photo)), photo.image),
    element("label", {}, "Topic ", field),
    edit("Move up", "up", place - 1, (pins) => pins.splice(place - 1, 0, ...pins.splice(place, 1))),
    edit("Remove", "remove", place, (pins) => pins.splice(place, 1)));
}

function review() {
  const { topic, pins } = load();
  $("topic").value = topic;
  $("export").disabled = !pins.length;
  $("pins-note").textContent = pins.length
    ? "The first ten of each topic are scored, in this order."
    : "Nothing is pinned yet. Choose Pin under a photo, or press P.";
  $("pin-list").replaceChildren(...pins.map(row));
}

async function download() {
  const { pins } = load();
  try {
    const { csv } = await ask("submission", {
      topics: pins.map((pin) => pin.topic),
      images: pins.map((pin) => pin.photo.image),
    });
    const href = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));
    element("a", { href, download: "submission.csv" }).click();
  } catch (error) {
    $("pins-note").textContent = error.message;
  }
}

export function startPins(indexName) {
  key = `stepseg-pins-1-${indexName}`;
  $("open-pins").onclick = () => { review(); $("pins").showModal(); };
  $("topic").oninput = () => change((saved) => { saved.topic = $("topic").value.trim(); });
  $("export").onclick = download;
  addEventListener("storage", () => { showPinned(); review(); });
  showPinned();
}
