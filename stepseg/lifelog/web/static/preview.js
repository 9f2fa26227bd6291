import { actions } from "/cards.js";
import { $, ask, clock, element, picture, when } from "/util.js";

let shown, context, latest = 0;

export async function preview(photo) {
  const request = ++latest;
  const answer = await ask("moment", { id: photo.id });
  if (request !== latest) return;
  context = answer;
  $("before").replaceChildren(...strip(context.before, preview, "Nothing earlier"));
  $("after").replaceChildren(...strip(context.after, preview, "Nothing later"));
  $("frames").replaceChildren(...strip(context.photos, show));
  if (!$("preview").open) $("preview").showModal();
  $("before").scrollLeft = $("before").scrollWidth;
  show(context.moment[0]);
}

function strip(photos, onChoose, ifEmpty) {
  if (!photos.length) return [element("span", { className: "place" }, ifEmpty)];
  const today = context.moment[0].time?.slice(0, 10);
  const label = ({ time }) => (time.startsWith(today) ? clock(time) : time.slice(0, 10));
  return photos.map((photo) =>
    element("button", { className: "frame", tabIndex: -1, title: when(photo), onclick: () => onChoose(photo) },
      picture(photo),
      photo.time && element("span", { className: "size" }, label(photo))));
}

function show(photo) {
  shown = context.photos.findIndex(({ id }) => id === photo.id);
  $("preview-title").textContent = when({ time: photo.time });
  $("preview-picture").replaceChildren(picture(photo, "photo"));
  $("preview-picture").focus();
  $("preview-actions").replaceChildren(...actions(photo, ["pin", "similar", "day"]));
  const facts = {
    Place: photo.place, Caption: photo.caption, Tags: photo.tags, "Text in the photo": photo.text,
    Activity: photo.activity, "Heart rate": photo.heart, File: photo.image,
  };
  $("preview-facts").replaceChildren(...Object.entries(facts).filter(([, value]) => value)
    .flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, `${value}`)]));
  [...$("frames").children].forEach((frame, place) => { frame.ariaCurrent = place === shown; });
  $("frames").children[shown].scrollIntoView({ block: "nearest", inline: "center" });
}

/** Left and right go through a moment's photos and on into the next; up and down go by moments. */
export function movePreview(key) {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  const neighbour = ["ArrowLeft", "ArrowUp"].includes(key) ? context.before.at(-1) : context.after[0];
  if (step && context.photos[shown + step]) show(context.photos[shown + step]);
  else if (neighbour) preview(neighbour);
}
