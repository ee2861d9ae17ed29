// The frame of a screen that shows one clip after another: the player, and beside it a panel for the screen to fill.

import { clips, on, say } from "./api.js";
import { FILTERS, visitAndZone } from "./catalogue.js";
import { fill, h } from "./dom.js";
import { bind, kbd } from "./keys.js";
import { loopOf } from "./loops.js";
import { address, go, goTo, place } from "./place.js";
import { Player } from "./player.js";

/**
 * `queue()` gives the ids that Up and Down walk through. `show(clip)` is called for each new clip, and again after
 * every change to the workspace. `empty()` gives what to show when there is no clip. `showsVisit()` is false for a blind rater.
 */
export function clipScreen(root, signal, { queue, show, showsVisit = () => true, empty = () => "No clip is waiting here." }) {
  const player = new Player(signal);
  const heading = h(".heading");
  const panel = h(".panel-body");
  const nothing = h(".nothing", { hidden: true });
  const layout = h(".split", h(".viewer", player.element, player.controls()), h("aside.panel", heading, panel));
  root.append(layout, nothing);
  const screen = place.screen;

  // A clip that is done leaves the queue, but keeps its place in the walk, so that Up returns to it.
  let walk = [];
  function waiting() {
    const ids = queue();
    const left = new Set(ids);
    const kept = walk.filter((id) => left.has(id));
    if (kept.length < ids.length || kept.some((id, index) => id !== ids[index])) walk = ids;
    return left;
  }

  function following() {
    const left = waiting();
    return walk.slice(walk.indexOf(view.clip?.clip_id) + 1).find((id) => left.has(id));
  }

  const view = {
    player,
    panel,
    clip: null,
    open: (id, frame = null) => go({ clip: id, frame }),
    /** Returns whether there was another. */
    next() {
      const id = following();
      if (id) view.open(id);
      return Boolean(id);
    },
    previous() {
      const id = walk.slice(0, Math.max(0, walk.indexOf(view.clip?.clip_id))).findLast((one) => clips.has(one));
      if (id) view.open(id);
      return Boolean(id);
    },
  };
  const up = () => view.previous() || say("This is the first clip");
  const down = () => view.next() || say("This is the last clip");

  const frameAsked = () => (/^\d+$/.test(place.params.frame ?? "") ? Number(place.params.frame) : null);

  let visitShown = null;
  function update({ changed }) {
    if (signal.aborted || place.screen !== screen) return;
    if (!clips.has(place.params.clip)) {
      const [first] = waiting();
      if (first) return go({ clip: first, frame: null }, { replace: true });
    }
    const [before, clip] = [view.clip, (view.clip = clips.get(place.params.clip) ?? null)];
    layout.hidden = !clip;
    nothing.hidden = Boolean(clip);
    if (!clip) {
      player.load(null);
      panel.replaceChildren();
      return fill(nothing, empty());
    }
    const isNew = clip.clip_id !== before?.clip_id;
    if (isNew || clip.frames_sha256 !== before.frames_sha256) {
      player.load(clip, frameAsked());
      player.loop?.loaded.then(() => {
        const next = view.clip === clip && !signal.aborted && clips.get(following());
        if (next && !next.excluded) loopOf(next);
      });
    } else if (!changed && frameAsked() !== written) {
      if (frameAsked() === null) player.play();
      else player.seek(frameAsked());
    }
    if (!changed || isNew) written = frameAsked();
    if (!isNew && !changed && visitShown === showsVisit()) return;
    visitShown = showsVisit();
    waiting();
    const number = walk.indexOf(clip.clip_id) + 1;
    fill(heading,
      h("div", h("h1", clip.patient_id), h(".quiet", showsVisit() ? visitAndZone(clip) || "No visit or zone" : clip.zone ?? "No zone")),
      h(".stepper",
        h("button.key", { onclick: up, "aria-label": "Previous clip" }, kbd("ArrowUp")),
        h("output", number ? `${number.toLocaleString("en")} of ${walk.length.toLocaleString("en")}` : ""),
        h("button.key", { onclick: down, "aria-label": "Next clip" }, kbd("ArrowDown"))),
    );
    show(clip);
  }

  // Browsers limit how often the address may change, so a held arrow key changes it only now and then.
  let written = null;
  let resting = null;
  function writeFrame() {
    const frame = player.playing || !(view.clip?.n_frames > 1) ? null : player.frame;
    if (resting || signal.aborted || !view.clip || frame === written) return;
    resting = setTimeout(() => {
      resting = null;
      writeFrame();
    }, 150);
    go({ frame: (written = frame) }, { replace: true });
  }
  player.on("state", () => queueMicrotask(writeFrame));

  const toList = () => {
    const filters = Object.fromEntries(FILTERS.map((name) => [name, place.params[name]]));
    goTo(address("clips", { ...filters, clip: view.clip?.clip_id }));
  };
  bind({ key: "Escape", label: "Back to the list", run: toList }, signal);
  bind({ key: ["ArrowUp", "ArrowDown"], label: "Previous or next clip", run: (_, key) => (key === "ArrowUp" ? up : down)() }, signal);
  on("place", () => update({ changed: false }), signal);
  on("change", () => update({ changed: true }), signal);
  // The screen needs `view` before it is asked to show a clip.
  queueMicrotask(() => update({ changed: true }));
  return view;
}
