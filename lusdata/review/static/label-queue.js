// The queue of what to label. The address names it, so that a reload returns to it.

import { clips, get, on } from "./api.js";
import { FILTERS, filtered } from "./catalogue.js";
import { h, showDialog } from "./dom.js";
import { emit } from "./events.js";
import { button } from "./keys.js";
import { address, go, goTo, place } from "./place.js";

/** `model` is whether the model's work is shown at first. Without it, it is never asked for. */
const QUEUES = {
  frames: { title: "Mark frames", about: "Varied frames, to train a detector.", model: "1",
    empty: "No frame of the fine-tuning patients is left to mark." },
  counts: { title: "Count clips", about: "Your own count of each clip, blind.", model: "0",
    empty: "There is no B-mode clip to count." },
  check: { title: "Check the model", about: "Overrule its counts, for the scores.", model: "1",
    empty: "None of the predicted clips has been ingested, so there is none to watch." },
  second: { title: "Second opinion", about: "What another rater has labelled, blind.",
    empty: "No other rater has marked a frame or counted a clip yet." },
  settle: { title: "Settle disagreements", about: "Decide between raters who differ.",
    empty: "There is no disagreement for you to settle. One who is among the raters cannot." },
  list: { title: "Clips from the list", about: "Those that the list's filters keep. Shows and sets visits.", model: "1",
    empty: "The list's filters keep no clip." },
};

/** A task is a frame to mark, or with a null `frame_index`, a clip to count. The list has no tasks. */
export class Queue {
  name = null;
  tasks = null;
  onChange = () => {};
  #problem = "";
  #fetches = 0;

  static async open(signal) {
    const queue = new Queue(signal);
    await queue.#follow();
    on("place", () => place.screen === "label" && queue.#follow(), signal);
    return queue;
  }

  constructor(signal) {
    this.signal = signal;
  }

  get mayShowModel() {
    return Boolean(this.usualModel);
  }

  /** One who knows whether a clip is pre or post expects more or fewer lines, so only the list's queue shows that. */
  get showsVisit() {
    return this.name === "list";
  }

  get usualModel() {
    return QUEUES[this.name].model;
  }

  get left() {
    return this.tasks?.filter(({ done }) => !done).length;
  }

  clipIds() {
    if (!this.tasks) return this.name === "list" ? filtered().map((clip) => clip.clip_id) : [];
    return [...new Set(this.tasks.map((task) => task.clip_id))];
  }

  whyEmpty() {
    return this.tasks || this.name === "list" ? this.#problem || QUEUES[this.name].empty : "Choosing what to label…";
  }

  framesOf(clipId) {
    return (this.tasks ?? []).filter((task) => task.clip_id === clipId && task.frame_index !== null);
  }

  /** Returns whether that was a task. */
  finish(clipId, frame, done) {
    const task = this.tasks?.find((one) => one.clip_id === clipId && one.frame_index === frame);
    if (task) task.done = done;
    this.#fetches += 1;
    return Boolean(task);
  }

  /** The next task that is not done. Those that were passed over come again at the end. */
  after(clipId, frame) {
    const tasks = this.tasks ?? [];
    const ofClip = (task) => task.clip_id === clipId;
    const exact = tasks.findIndex((task) => ofClip(task) && task.frame_index === frame);
    const here = exact >= 0 ? exact : tasks.findIndex(ofClip);
    return [...tasks.slice(here + 1), ...tasks.slice(0, Math.max(0, here))].find(({ done }) => !done);
  }

  summary() {
    const { tasks, left } = this;
    const more = this.name === "frames" && left === 0 && tasks.length > 0;
    return h(".line",
      button({ key: "q", label: QUEUES[this.name].title, run: () => this.choose(), title: "Choose a queue" }),
      more ? button({ key: "Shift+Q", label: "Done. More", run: () => this.#start({ more: 1 }), primary: true })
        : tasks?.length > 0 && h(".progress", h("output", `${(tasks.length - left).toLocaleString("en")} of ${tasks.length.toLocaleString("en")} done`),
          h("progress", { max: tasks.length, value: tasks.length - left })));
  }

  choose() {
    const choose = (name) => {
      dialog.close();
      const kept = Object.fromEntries([...FILTERS, "zones"].map((one) => [one, place.params[one]]));
      if (name !== this.name) goTo(address("label", { ...kept, queue: name }));
    };
    const dialog = h("dialog.choices", h("h2", "What would you like to do?"),
      Object.entries(QUEUES).map(([name, { title, about }], index) => button({
        key: `${index + 1}`, label: [h("strong", title), h("span.quiet", about)], run: () => choose(name), pressed: name === this.name,
      })));
    showDialog(dialog);
  }

  async #follow() {
    const { queue, clip } = place.params;
    const isSplit = [...clips.values()].some(({ split }) => split);
    const name = Object.hasOwn(QUEUES, queue ?? "") ? queue : clip ? "list" : isSplit ? "frames" : "counts";
    if (name === this.name && (clip || !this.tasks?.length)) return;
    [this.name, this.tasks, this.#problem] = [name, null, ""];
    if (name !== "list") await this.#start();
  }

  /** Fetch the tasks, and unless the address has a clip, open the first that is not done. */
  async #start(query) {
    const { name } = this;
    const tasks = await get(`queue/${name}`, query).catch((error) => void (this.#problem = error.message));
    if (name !== this.name || this.signal.aborted) return;
    this.tasks = tasks ?? [];
    const first = this.tasks.find(({ done }) => !done) ?? this.tasks[0];
    const opened = place.params.clip && !query ? {} : { clip: first?.clip_id, frame: first?.frame_index };
    go({ queue: name, ...opened }, { replace: true });
    // An empty queue leaves the address as it was, and the screen must still say why it is empty.
    if (!first) emit("place");
    this.onChange();
  }

  /** After an undo, or another person's work. An answer that a later `finish` has outdated is dropped. */
  async refresh() {
    if (!this.tasks) return;
    const [{ name }, number] = [this, ++this.#fetches];
    const tasks = await get(`queue/${name}`).catch(() => null);
    if (!tasks || name !== this.name || number !== this.#fetches || this.signal.aborted) return;
    this.tasks = tasks;
    this.onChange();
  }
}
