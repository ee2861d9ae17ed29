// The chest diagram, on which a clip's zone is set, and the choice of its visit.

import { say, session } from "./api.js";
import { counted, fill, h, showDialog, svg } from "./dom.js";
import { button } from "./keys.js";
import { go } from "./place.js";

const TORSO = "M88 2C88 12 80 15 62 19 40 23 33 30 31 46L36 122H164L169 46C167 30 160 23 138 19 120 15 112 12 112 2";
const LINES = { PS: "parasternal", MC: "midclavicular", AA: "anterior axillary", MA: "midaxillary" };
const REGIONS = { A: "anterior", L: "lateral", P: "posterior" };
const LEVELS = { S: "superior", I: "inferior" };
const PROTOCOLS = [4, 6, 8, 12, 28];
const VISIT_HIDDEN = "The visit is hidden, so that it cannot sway you. To set it, choose the queue “Clips from the list”.";

/** Where a zone lies, as its distance from the breastbone, its top, width and height, and what it is called. */
function placeOf(code) {
  const [, line, space] = code.match(/^(\w\w)(\d)$/) ?? [];
  if (line) return [3 + 15 * Object.keys(LINES).indexOf(line), 32 + 22 * (space - 2), 14, 20, `${LINES[line]}, rib space ${space}`];
  if (code === "PLAPS") return [68, 76, 29, 42, "PLAPS point"];
  if (code in LEVELS) return [3, code === "S" ? 32 : 76, 44, 42, `${code === "S" ? "upper" : "lower"} BLUE point`];
  const [region, level] = code;
  const name = [REGIONS[region], LEVELS[level]].filter(Boolean).join(" ");
  return [{ A: 3, L: 33, P: 69 }[region], level === "I" ? 76 : 32, 28, level ? 42 : 86, name];
}

const nameOf = ({ zone, place }) => `${zone[0] === "R" ? "Right" : "Left"} ${placeOf(place)[4]}`;

/** As the patient faces you, so that their right is on the left. The back is folded out to the sides. */
function diagram(zones, choose, aimed) {
  const cell = (one) => {
    const [from, y, width, height] = placeOf(one.place);
    const x = one.zone[0] === "R" ? 100 - from - width : 100 + from;
    const isSmall = width < 20;
    const middle = { x: x + width / 2, y: y + height / 2 };
    const count = !isSmall && one.count !== null && (one.count === "n/a" ? "×" : `${one.count}`);
    const classes = [one.scanned && "scanned", one.here && "here", one === aimed && "aimed", isSmall && "small"].filter(Boolean);
    return svg(["g.zone", ...classes].join("."), { onclick: () => choose(one), "data-zone": one.zone, role: "button", "aria-label": nameOf(one) },
      svg("title", `${one.zone}: ${nameOf(one)}`),
      svg("rect", { x, y, width, height, rx: 4 }),
      svg("text", { x: middle.x, y: middle.y - (count ? 8 : 0) }, isSmall ? one.zone.slice(1) : one.zone),
      count && svg("text.count", { x: middle.x, y: middle.y + 8 }, count));
  };
  return svg("svg.diagram", { viewBox: "0 0 200 124", role: "group", "aria-label": "Chest zones" },
    svg("path.torso", { d: TORSO }), svg("text.side", { x: 22, y: 12 }, "Right"), svg("text.side", { x: 178, y: 12 }, "Left"), zones.map(cell));
}

export function chestSection(screen) {
  const { clip, sheet, queue: { showsVisit } } = screen;
  const here = sheet.zones.find((one) => one.here);
  const disabled = !session.writable;
  return [
    diagram(sheet.zones, (one) => setZone(screen, one)),
    h(".stack",
      button({ key: "z", label: here?.zone ?? "Zone", run: () => chooseZone(screen), disabled }),
      button({ key: "v", label: (showsVisit && sheet.phase) || "Visit", run: () => chooseVisit(screen), disabled: disabled || !session.private,
        title: session.private ? (showsVisit ? clip.visit : VISIT_HIDDEN) : "Visits are set in the original workspace" }),
      h("p.quiet", here ? nameOf(here) : clip.zone ? `${clip.zone} is not on this diagram` : "No zone yet")),
  ];
}

function setZone(screen, chosen) {
  screen.inTurn((sheet) => {
    for (const one of sheet.zones) one.here = one.zone === chosen?.zone;
    screen.save("describe", { zone: chosen?.name ?? "" });
  });
}

// Both dialogs open at once, though the clip's labels may still be on their way. Otherwise the next keys would count it.

export function chooseZone(screen) {
  if (!screen.lastSheet) return;
  let { zones, protocol } = screen.lastSheet;
  let [aimed, typed] = [null, ""];
  const [picture, caption, otherProtocol] = [h("div"), h("p.caption"), h("span")];
  const close = (one) => {
    dialog.close();
    setZone(screen, one);
  };
  const current = () => zones.find((one) => one.zone === aimed) ?? zones.find((one) => one.here) ?? zones.find((one) => !one.scanned) ?? zones[0];
  const aim = (one) => {
    aimed = one?.zone ?? aimed;
    fill(picture, diagram(zones, close, current()));
    fill(caption, `${current().zone}: ${nameOf(current())}`);
    fill(otherProtocol, `${protocol} zones`);
  };
  const update = async () => {
    ({ zones, protocol } = (await screen.settled()) ?? screen.lastSheet);
    aim();
  };
  const named = (zone) => zones.find((one) => one.zone === zone);
  const onkeydown = (event) => {
    const [key, { zone }] = [event.key.toUpperCase(), current()];
    const step = { ARROWLEFT: -1, ARROWUP: -1, ARROWRIGHT: 1, ARROWDOWN: 1 }[key];
    if (step) aim(zones.at((zones.indexOf(current()) + step) % zones.length));
    else if (key === "R" || key === "L") aim(named(key + zone.slice(1)) ?? named(`${key}1`));
    // Among 28 zones a 1 may begin 12, so there a number only aims.
    else if (/^\d$/.test(key) && named("R10")) aim((zone.slice(1) === "1" && typed === "1" && named(zone + key)) || named(zone[0] + key));
    else if (/^\d$/.test(key) && named(zone[0] + key)) close(named(zone[0] + key));
    else if (key === "ENTER" && event.target === dialog) close(current());
    else return;
    typed = key;
    event.preventDefault();
  };
  const changeProtocol = () => {
    protocol = PROTOCOLS.at((PROTOCOLS.indexOf(protocol) + 1) % PROTOCOLS.length);
    localStorage[`zones ${session.workspace}`] = protocol;
    go({ zones: protocol }, { replace: true });
    update();
  };
  const dialog = h("dialog.zones", { onkeydown, tabindex: -1 }, picture, caption,
    h("p.quiet", h("kbd", "R"), " or ", h("kbd", "L"), " and a number, or the arrows and ", h("kbd", "Enter")),
    h(".row", button({ key: "Delete", label: "None", run: () => close(null) }),
      button({ key: "p", label: otherProtocol, run: changeProtocol, title: "Change the protocol" }),
      button({ key: "Escape", label: "Cancel", run: () => dialog.close() })));
  aim();
  showDialog(dialog);
  dialog.focus();
  update();
}

export async function chooseVisit(screen) {
  if (!screen.queue.showsVisit) return say(VISIT_HIDDEN);
  const choice = (key, label, body, pressed) => button({ key, label, pressed, run() {
    dialog.close();
    screen.inTurn(() => void screen.save("describe", body));
  } });
  const visit = (one, index) => choice(index < 9 ? `${index + 1}` : null, [
    h("strong", [one.visit_order ? `Visit ${one.visit_order}` : "Undated visit", one.phase].filter(Boolean).join(" · ")),
    h("span.quiet", counted(one.clips, "clip")),
  ], { visit_of: one.clip_id }, one.here);
  const show = ({ visits = [], phase }) => fill(dialog,
    h("h2", "This clip's visit is"),
    choice("b", "Pre: before the treatment", { phase: "pre" }, phase === "pre"),
    choice("a", "Post: after the treatment", { phase: "post" }, phase === "post"),
    Boolean(phase) && choice("Delete", "Neither", { phase: "" }),
    h("h2", "Or move the clip to"),
    choice("n", "A new visit", { visit_of: "new" }),
    visits.map(visit));
  const dialog = h("dialog.choices", { tabindex: -1 });
  show({});
  showDialog(dialog);
  dialog.focus();
  show((await screen.settled()) ?? {});
}
