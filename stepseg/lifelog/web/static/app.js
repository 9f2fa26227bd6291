import { card } from "/cards.js";
import { focusCard, focusedCard } from "/keys.js";
import { startPins, togglePin } from "/pins.js";
import { preview } from "/preview.js";
import { $, act, ask, dayName, element, when } from "/util.js";

const PAGE = 30;

// The view is kept after the # of the address, so Back and a reload work and the server never sees it.
let view = {};
let upload = null; // Too large for the address.
let filters = []; // As the last search read them.
let latest = 0;

function go(next) {
  history.pushState(null, "", `#${encodeURIComponent(JSON.stringify(next))}`);
  return render();
}

const refine = (changes) => go({ ...view, ...changes });

function readView() {
  try {
    return JSON.parse(decodeURIComponent(location.hash.slice(1))) ?? {};
  } catch {
    return {};
  }
}

async function render() {
  const request = ++latest;
  view = readView();
  if (view.uploaded && !upload) delete view.uploaded;
  const isSearch = Boolean(view.query || view.like || view.uploaded || view.filters?.length);
  if (view.query !== $("query").dataset.shown) $("query").value = view.query ?? "";
  $("query").dataset.shown = view.query ?? "";
  $("preview").close();
  $("grid").ariaBusy = true;
  try {
    const answer = isSearch
      ? await ask("search", { n: PAGE, ...view, upload: view.uploaded ? upload : "" })
      : await ask("day", { day: view.day ?? "" });
    if (request !== latest) return;
    const focused = focusedCard();
    $("reading").hidden = !isSearch;
    $("day").hidden = !answer.day;
    $("more").hidden = !isSearch || answer.moments.length < (view.n ?? PAGE);
    (isSearch ? showResults : showDay)(answer);
    focusCard(Math.min(focused, answer.moments.length - 1));
  } catch (error) {
    if (request !== latest) return;
    $("grid").replaceChildren();
    $("more").hidden = true;
    say(error.message);
  }
  $("grid").ariaBusy = false;
}

const say = (note) => { $("note").textContent = note; };

function chip(content, name, onRemove) {
  const remove = element("button", { ariaLabel: `Remove ${name}`, onclick: onRemove }, "×");
  return element("span", { className: "chip" }, content, onRemove && remove);
}

/** A filter that cannot be read is left in its field, to be corrected. */
async function setFilters(next) {
  try {
    if (next.length) await ask("search", { filters: next, n: 1 });
  } catch (error) {
    return say(error.message);
  }
  $("add-filter").value = "";
  await refine({ filters: next });
  $("add-filter").focus();
}

function filterChip(label, place) {
  const replace = (...next) => setFilters(filters.toSpliced(place, 1, ...next));
  const field = element("input", { value: label, size: label.length, ariaLabel: "Filter" });
  field.onkeydown = ({ key }) => {
    if (key === "Enter") replace(...[field.value.trim()].filter(Boolean));
  };
  return chip(field, label, () => replace());
}

function showResults({ moments, query, note }) {
  filters = query.filters;
  const { right = [], wrong = [] } = view;
  const relations = [
    ...query.excluded.map((thing) => `without ${thing}`),
    query.earlier && `after ${query.earlier}`,
    query.later && `before ${query.later}`,
  ].filter(Boolean);
  const isRead = view.query && (view.literal || relations.length || filters.length);
  const toggle = () => refine({ literal: !view.literal, filters: undefined });
  $("chips").replaceChildren(...[
    ...filters.map(filterChip),
    ...relations.map((text) => element("span", { className: "chip fixed" }, text)),
    (view.like || view.uploaded) && chip(`like ${view.example}`, "the example",
      () => refine({ like: undefined, uploaded: undefined })),
    right.length + wrong.length > 0 && chip(`${right.length} right, ${wrong.length} wrong`, "the marks",
      () => refine({ right: [], wrong: [] })),
    isRead && element("button", { className: "link", onclick: toggle },
      view.literal ? "Read filters from the words" : "Search the words as typed"),
  ].filter(Boolean));
  say(note && moments.length ? `${note} These come closest.` : note);
  const names = ["pin", "similar", "day", "right", "wrong"];
  $("grid").replaceChildren(...moments.map((x) => card(x, names, right.includes(x.id))));
}

function showDay({ day, moments, previous, next }) {
  $("grid").replaceChildren(...moments.map((moment) => card(moment, ["pin", "similar"])));
  if (!day) return say("Describe a moment above to find it.");
  say(moments.length ? "" : "There are no photos on this day.");
  $("day-title").textContent = dayName(day, "long");
  $("day-picker").value = day;
  for (const [id, other] of [["previous-day", previous], ["next-day", next]]) {
    Object.assign($(id), { disabled: !other, onclick: () => go({ day: other }) });
  }
  const percent = (time) =>
    Math.max(0, Math.min(100, (Date.parse(`${time}Z`) - Date.parse(day)) / 864_000));
  $("timeline").replaceChildren(...moments.map((moment) => {
    const mark = element("button", { title: when(moment), tabIndex: -1, onclick: () => act("preview", moment) });
    mark.style.left = `${percent(moment.start)}%`;
    mark.style.width = `${percent(moment.end) - percent(moment.start)}%`;
    return mark;
  }));
}

const toggled = (ids = [], id) => (ids.includes(id) ? ids.filter((x) => x !== id) : [...ids, id]);

const ACTIONS = {
  preview,
  pin: togglePin,
  async similar({ id, image }) {
    await go({ like: id, example: image });
    focusCard(0);
  },
  async day({ time }) {
    await go({ day: time.slice(0, 10) });
    const marks = [...$("timeline").children];
    const share = (Date.parse(`${time}Z`) - Date.parse(view.day)) / 864_000;
    focusCard(marks.findLastIndex((mark) => parseFloat(mark.style.left) <= share + 1e-3));
  },
  right: ({ id }) => refine({ right: toggled(view.right, id) }),
  wrong: ({ id }) =>
    refine({ wrong: toggled(view.wrong, id), right: view.right?.filter((x) => x !== id) }),
};

document.addEventListener("act", ({ detail }) => ACTIONS[detail.action](detail.photo));
addEventListener("unhandledrejection", ({ reason }) => say(reason.message));
addEventListener("popstate", render);

$("search").onsubmit = (event) => {
  event.preventDefault();
  scrollTo(0, 0);
  go({ query: $("query").value.trim() });
};
$("add-filter").onkeydown = ({ key, target }) => {
  if (key === "Enter" && target.value.trim()) setFilters([...filters, target.value]);
};
$("more").onclick = () => refine({ n: (view.n ?? PAGE) + PAGE });
$("day-picker").onchange = ({ target }) => target.value >= "1800" && go({ day: target.value });
$("by-photo").onclick = () => $("upload").click();
$("upload").onchange = ({ target }) => {
  const [file] = target.files;
  if (file.size > 45e6) return say(`${file.name} is over 45 MB; choose a smaller photo.`);
  const reader = new FileReader();
  reader.onload = () => {
    upload = reader.result.split(",")[1];
    target.value = "";
    go({ uploaded: true, example: file.name });
  };
  reader.readAsDataURL(file);
};
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.querySelector(".close").onclick = () => dialog.close();
}

const { name, images, moments } = await ask("summary");
$("summary").textContent = `${images.toLocaleString()} photos in ${moments.toLocaleString()} moments`;
startPins(name);
render();
