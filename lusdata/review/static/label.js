// The clinician's screen: beside the loop, the clip's zone and visit, its count, and the marks on one frame.

import { act, get, on, say, session } from "./api.js";
import { clipScreen } from "./clip-screen.js";
import { fill, h, withCode } from "./dom.js";
import { bind, button } from "./keys.js";
import { chestSection, chooseVisit, chooseZone } from "./label-chest.js";
import { Marks } from "./label-marks.js";
import { Queue } from "./label-queue.js";
import { go, place } from "./place.js";

const NOT_ASSESSABLE = "n/a";
const BLIND = {
  held_out: "Blind: this patient is held out from training.",
  second_rater: "Blind: another rater has worked on this clip.",
  no_name: "Blind until you give your name.",
};

const inWords = (count) => (count === NOT_ASSESSABLE ? "not assessable" : `${count}`);

export const label = {
  name: "label",
  title: "Label",
  key: "Shift+L",
  needsName: true,
  async open(root, signal) {
    const waiting = h(".nothing", "Choosing what to label…");
    root.append(waiting);
    const queue = await Queue.open(signal);
    waiting.remove();
    if (!signal.aborted) new Labelling(root, signal, queue);
  },
};

class Labelling {
  /** What the server lets this person see of the clip's labels, with their latest saves. Null until it has come. */
  sheet = null;
  /** The one before, until then. */
  lastSheet = null;
  #asked = null;
  #loaded = Promise.resolve();
  #inTurn = Promise.resolve();
  #saves = { begun: 0, ended: 0 };
  #parts = { queue: h(".section.queue"), chest: h(".section.chest"), count: h(".section"), marks: h(".section") };

  constructor(root, signal, queue) {
    Object.assign(this, { signal, queue });
    this.view = clipScreen(root, signal, {
      queue: () => queue.clipIds(),
      show: () => this.#load(),
      showsVisit: () => queue.showsVisit,
      empty: () => {
        this.sheet = this.#asked = null;
        return [h("p", withCode(queue.whyEmpty())), button({ key: "q", label: "Choose a queue", run: () => queue.choose(), primary: true })];
      },
    });
    this.player = this.view.player;
    this.marks = new Marks(this, this.#parts.marks);
    this.body = h(".labelling", Object.values(this.#parts));
    queue.onChange = () => this.render();
    on("place", () => this.view.clip && this.#question() !== this.#asked && this.#load(), signal);
    // The queue knows of this screen's own saves already.
    on("change", () => this.#saves.begun === this.#saves.ended && queue.refresh(), signal);
    const digits = [..."0123456789"];
    bind({ key: "q", label: "Choose a queue", run: () => queue.choose() }, signal);
    bind({ key: "v", label: "Set the visit", run: () => this.clip && session.private && chooseVisit(this) }, signal);
    bind({ key: "z", label: "Set the zone", run: () => this.clip && chooseZone(this) }, signal);
    bind({ key: digits, shown: "0 to 9", label: "The count", run: (_, key) => this.#count(Number(key)) }, signal);
  }

  get clip() {
    return this.view.clip;
  }

  get settling() {
    return this.queue.name === "settle";
  }

  get modelAsked() {
    return this.queue.mayShowModel && (place.params.model ?? this.queue.usualModel) === "1";
  }

  /** Keys may come faster than a clip's labels. Each then waits for those, and for the keys before it. */
  inTurn(run) {
    const turn = this.#inTurn.then(async () => {
      await this.#loaded;
      if (this.signal.aborted || !this.sheet) return;
      if (!session.writable) return say("This workspace is read-only, so nothing can be saved.", "error");
      if (this.clip.excluded) return say("This clip is excluded");
      await run(this.sheet);
    });
    this.#inTurn = turn.catch((error) => say(error.message, "error"));
  }

  /** Resolves to the sheet of the clip at which the keys so far will have arrived. */
  async settled() {
    await this.#inTurn;
    await this.#loaded;
    return this.sheet;
  }

  /** The caller has put the outcome into the sheet already. If the save is refused, the sheet is fetched again. */
  async save(name, body) {
    this.#saves.begun += 1;
    const saved = act(name, body, [this.clip]);
    this.render();
    const isRefused = !(await saved);
    this.#saves.ended += 1;
    if (isRefused) this.queue.refresh();
    if (this.clip && !this.signal.aborted) this.#load();
  }

  /** Go on from this frame, or with null from the clip's count, to the next thing to do. */
  advance(frame = null) {
    const task = this.queue.after(this.clip.clip_id, frame);
    if (task) this.view.open(task.clip_id, task.frame_index);
    else if (this.queue.tasks) say(this.queue.left ? "This is the last one that is left" : "This queue is done");
    else if (!this.view.next()) say("This is the last clip");
  }

  #question() {
    const zones = place.params.zones ?? localStorage[`zones ${session.workspace}`];
    const query = { ...(this.settling && { settle: 1 }), ...(this.modelAsked && { model: 1 }), ...(zones && { zones }) };
    return `labels/${this.clip.clip_id}?${new URLSearchParams(query)}`;
  }

  #load() {
    const question = this.#question();
    const { begun, ended } = this.#saves;
    if (question !== this.#asked) {
      [this.#asked, this.sheet] = [question, null];
      this.marks.reset();
      if (!this.body.isConnected) fill(this.view.panel, this.body);
      this.render();
    } else if (begun > ended) return;
    const loaded = get(question).then((sheet) => {
      // An answer that was asked for before the latest save would take that save off the screen.
      if (question !== this.#asked || this.signal.aborted || (this.sheet && begun < this.#saves.begun)) return;
      this.sheet = this.lastSheet = sheet;
      this.render();
    });
    const shown = loaded.catch((error) => say(error.message, "error"));
    if (!this.sheet) this.#loaded = shown;
  }

  render() {
    if (!this.clip || this.signal.aborted) return;
    // Until the next clip's labels come, the last one's stay dimmed, so that the panel does not jump.
    this.body.classList.toggle("stale", !this.sheet);
    this.body.dataset.clip = this.sheet ? this.clip.clip_id : "";
    fill(this.#parts.queue, this.queue.summary(), this.#modelRow());
    this.marks.render();
    if (!this.sheet) return;
    fill(this.#parts.chest, chestSection(this));
    fill(this.#parts.count, this.#countSection());
  }

  #modelRow() {
    const { blind, model, training } = this.sheet ?? {};
    if (this.settling) return h("p.quiet", "You see the raters' work, and not the model's.");
    if (!this.queue.mayShowModel || blind) return h("p.quiet", BLIND[blind] ?? "Blind: you see only your own work.");
    const toggle = () => go({ model: this.modelAsked ? "0" : "1" }, { replace: true });
    const isAbsent = model && !model.predicted && !model.detects && !Object.keys(model.marks).length;
    const note = !this.modelAsked ? "Blind: the model is hidden." : isAbsent ? "No model has seen this clip."
      : training || !model ? "The model is shown." : "The model's count is shown.";
    return h(".line", h("p.quiet", note), button({ key: "m", label: this.modelAsked ? "Hide" : "Show", run: toggle }));
  }

  /** A count that is given beside the model's is no independent rating, and corrects that count instead. */
  get #overrules() {
    const { model, blind } = this.sheet;
    return Boolean(model?.predicted) && (!blind || this.queue.name === "check");
  }

  #count(count) {
    this.inTurn((sheet) => {
      if (this.#overrules) {
        const shown = sheet.model.correction;
        sheet.model.correction = count === null ? { count, labeller: "" } : { ...shown, count, labeller: session.person };
        this.save("overrule", { count, shown });
      } else {
        if (this.settling && !Object.keys(sheet.disputed_counts).length) return say("This clip's count is not in dispute");
        const shown = sheet.count;
        sheet.count = count;
        this.save("count", { count, shown, settle: this.settling });
      }
      const counts = this.#overrules === (this.queue.name === "check");
      if (counts && this.queue.finish(this.clip.clip_id, null, count !== null) && count !== null) this.advance();
    });
  }

  #countSection() {
    const { model, disputed_counts: raters } = this.sheet;
    const overrules = this.#overrules;
    const given = overrules ? model.correction.count : this.sheet.count;
    const disabled = this.clip.excluded || !session.writable || (this.settling && !Object.keys(raters).length);
    const choice = (count, label, key, title) => {
      const control = button({ key, label, run: () => this.#count(count), pressed: count === given, disabled, title });
      control.classList.toggle("predicted", overrules && count === model.count);
      return control;
    };
    const by = overrules && model.correction.labeller;
    const note = this.settling
      ? Object.entries(raters).map(([name, count]) => `${name}: ${inWords(count)}`).join(" · ")
      : overrules && [model.count !== null && `Model: ${inWords(model.count)}`, by && by !== session.person && `Overruled by ${by}`].filter(Boolean).join(" · ");
    const clear = (given !== null || by) && !disabled && button({ key: "Shift+X", label: "Clear", run: () => this.#count(null) });
    return [
      h(".line", h("h2", overrules ? "Overrule" : "Count"), h("span.said", { title: note || null }, note), clear),
      h(".counts", Array.from({ length: 10 }, (_, count) => choice(count, `${count}`))),
      h(".pair", choice(10, "10, white lung", "w"), choice(NOT_ASSESSABLE, "Not assessable", "x", "No pleura is seen")),
    ];
  }
}
