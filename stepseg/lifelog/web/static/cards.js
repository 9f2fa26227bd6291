import { isPinned } from "/pins.js";
import { act, element, picture, when } from "/util.js";

const ACTIONS = {
  pin: ["Pin", "Keep for export (P)"],
  similar: ["Similar", "Find photos like this (S)"],
  day: ["Day", "See this whole day (D)"],
  right: ["✓", "Right: more like this (Y)"],
  wrong: ["✕", "Wrong: fewer like this (N)"],
};

export function actions(photo, names, { tabIndex = 0, isRight = false } = {}) {
  return names.filter((name) => name !== "day" || photo.time).map((name) => {
    const [label, title] = ACTIONS[name];
    const button = element("button", { title, tabIndex, onclick: () => act(name, photo) }, label);
    Object.assign(button.dataset, { action: name, id: photo.id });
    if (label.length === 1) button.ariaLabel = title;
    if (name === "pin") button.ariaPressed = isPinned(photo.id);
    if (name === "right") button.ariaPressed = isRight;
    return button;
  });
}

/** Tab stops once on a card; its other buttons have keys. */
export function card(moment, names, isRight = false) {
  const open = element("button",
    { className: "open frame", title: moment.image, onclick: () => act("preview", moment) },
    picture(moment),
    moment.size > 1 && element("span", { className: "size" }, `${moment.size} photos`));
  return element("article", { className: "card" },
    open,
    element("b", {}, when(moment)),
    element("span", { className: "place" }, moment.place || (moment.picture && moment.tags) || " "),
    element("span", { className: "actions" }, ...actions(moment, names, { tabIndex: -1, isRight })));
}
