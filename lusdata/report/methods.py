"""The methods, in sentences that an author can take over. Each says only what the workspace and its runs record."""

from collections.abc import Iterator
from importlib.metadata import version

from lusdata.b_line_count import HIGHEST_COUNT, POSITIVE_ZONE_COUNT
from lusdata.manifests.schemas import POCUS, LabellerKind
from lusdata.report.material import AUTOMATIC, Material, Rater
from lusdata.report.page import Paragraph, Section, quoted
from lusdata.report.runs import Detector, Training
from lusdata.statistics.bootstrap import RESAMPLES
from lusdata.wording import count, joined
from lusdata.workspace.licences import POCUS_CREDIT

_KINDS = {
    LabellerKind.HUMAN: "human",
    LabellerKind.UNKNOWN: "not stated to be human",
    LabellerKind.MODEL: "model-labelled",
}
_WORDS = {"eiou": "EIoU", "iou": "IoU", "smooth_l1": "smooth L1", "adamw": "AdamW", "sgd": "SGD"}
_LIBRARIES = {"python": "Python", "torch": "PyTorch", "torchvision": "torchvision", "timm": "timm"}
_HASH_DIGITS = 12
_PREPROCESSING = (
    "Each frame was cut to the scan area, burnt-in text was erased automatically, and the result was fitted into "
    "616 by 480 grey pixels."
)


def methods_section(material: Material, *, paired: bool) -> Section:
    """The methods, by topic. `paired` says whether any treatment was scanned both before and after."""
    detector = material.detector
    sentences = {
        "Data": _data(material),
        "De-identification": _privacy(material),
        "Preprocessing": [_PREPROCESSING],
        "Reference standard": _reference(material),
        "Partitions": _partitions(material),
        "Detector": _detector(material, detector) if detector else (),
        "Training": _training(detector.training) if detector and detector.training else (),
        "Counting": _counting(material),
        "Scores": _scores(material, paired=paired),
        "Statistics": _statistics(material, paired=paired),
        "Software": _software(material),
    }
    texts = {heading: " ".join(some) for heading, some in sentences.items()}
    paragraphs = [Paragraph(text, heading, [f"methods: {heading.lower()}"]) for heading, text in texts.items() if text]
    return Section("Methods", paragraphs)


def _data(material: Material) -> Iterator[str]:
    clips = material.clips[~material.clips["excluded"]]
    patients = count(clips["patient_id"].nunique(), "patient")
    yield f"The study has {count(len(clips), 'lung ultrasound clip')} of {patients}."
    if len(sources := clips.groupby("source").size()) > 1:
        named = (f"{material.names.shown(str(source), 'Source')} ({count(n, 'clip')})" for source, n in sources.items())
        yield f"Its sources are {joined(named)}."
    if POCUS in sources:
        yield f"The POCUS data set is that of {POCUS_CREDIT}."
    if len(lengths := clips["n_frames"].dropna()):
        rates = clips["frame_rate_hz"].dropna()
        rate = f", and the median frame rate was {rates.median():.3g} Hz" if len(rates) else ""
        yield f"The median clip had {lengths.median():,g} frames (range {lengths.min():,} to {lengths.max():,}){rate}."
    yield "Only B-mode clips were used for training and automatic counting, and identical files were taken once."


def _privacy(material: Material) -> Iterator[str]:
    yield (
        "Patient ids were replaced by keyed pseudonyms (HMAC-SHA256), dates were shifted by a secret number of days "
        "for each patient, and names and free text in the headers were left behind."
    )
    status = material.status
    if ingested := int((material.clips["ingested"] & ~material.clips["excluded"]).sum()):
        signed = (
            f"A steward reviewed and signed the frames of {ingested - status.unsigned_clips:,} of {ingested:,} clips"
        )
        yield f"{signed}." if status.unsigned_clips < ingested else "No steward has signed the frames as free of text."


def _work(rater: Rater) -> str:
    work = {"marked the B-lines in {}": (rater.frames, "frame"), "rated {}": (rater.clips, "clip")}
    work |= {"counted {}": (rater.zones - rater.unassessed_zones, "chest zone")}
    work |= {"found {} not assessable": (rater.unassessed_zones, "chest zone")}
    done = joined(text.format(count(*amount)) for text, amount in work.items() if amount[0])
    return f"{quoted(rater.name)} ({_KINDS[rater.kind]}{', partly model-labelled' * rater.partly_model}) {done}."


def _reference(material: Material) -> Iterator[str]:
    raters = material.raters.values()
    yield from map(_work, raters)
    if sum(bool(rater.frames) for rater in raters) > 1:
        yield (
            "On a frame with several labellers, a consensus came before people and people before models. Among equals "
            "the work of the majority was used, and a frame with no majority was left out."
        )
    if any(rater.zones for rater in raters):
        yield (
            f"In a table of counts, white lung and any count above {HIGHEST_COUNT} were taken as {HIGHEST_COUNT}, a "
            "range as its upper end, and a percentage as one B-line for each tenth."
        )


def _partitions(material: Material) -> Iterator[str]:
    if material.splits.empty:
        return
    sizes, first = material.splits["split"].value_counts(), material.splits.iloc[0].dropna()
    uses = {"pretrain": "pretraining", "train": "training", "val": "validation", "test": "testing"}
    parts = joined(f"{sizes[split]:,} to {use}" for split, use in uses.items() if split in sizes)
    seed = f" (seed {first['seed']})" if "seed" in first else ""
    yield f"Whole patients were assigned to partitions{seed}, balanced by their labelled frames: {parts}."
    if first.get("folds"):
        yield f"The labelled partitions were also dealt into {first['folds']} folds for cross-validation."
    if not material.status.leaks:
        yield "Patients who may be one person, by their headers or by a duplicated recording, were kept on one side."


def _detector(material: Material, detector: Detector) -> Iterator[str]:
    weights = f"weights with SHA-256 {detector.weights_sha256[:_HASH_DIGITS]}"
    if not (training := detector.training):
        yield f"A Faster R-CNN that was trained elsewhere ({weights}) detected the B-lines. See its model card."
        return
    run, settings = training.provenance, training.settings
    yield (
        f"B-lines were detected by a Faster R-CNN with a feature pyramid on a {run.architecture} backbone, after Yang "
        f"et al. (ISBI 2023), from frames scaled to {settings['input_width']} by "
        f"{settings['input_height']} pixels ({weights})."
    )
    if material.predicted and material.predicted.weights_sha256 != detector.weights_sha256:
        yield "This detector took no part in the automatic counts."


def _training(training: Training) -> Iterator[str]:
    run, settings = training.provenance, training.settings
    yield from _start(training)
    train, simulated = run.data.train, settings.get("simulated_frames")
    sources = [f"{count(train.frames, 'labelled frame')} of {count(train.patients, 'patient')}"] if train else []
    learnt = joined([*sources, f"{count(simulated, 'frame')} from the simulator of lus"] if simulated else sources)
    yield (
        f"The detector was trained on {learnt} for {count(run.steps, 'step')} of {settings['batch_size']} frames, with "
        f"the {_word(settings['box_loss'])} box loss and {_word(settings['optimiser'])} (learning rate "
        f"{settings['learning_rate']:g}, weight decay {settings['weight_decay']:g}, {settings['schedule']} schedule, "
        f"seed {run.seed})."
    )
    changes = {"rotation": "rotation_degrees", "shift": "shift", "gain": "tone", "gamma": "tone"}
    changed = [word for word, name in changes.items() if settings.get(name)]
    changed += ["zoom"] * any(factor != 1 for factor in settings.get("zoom", ()))
    yield f"Frames were augmented by {joined(['flips', *changed])}."
    val = f"{count(run.data.val.patients, 'validation patient')}" if run.data.val else "validation patients"
    best = f"The weights with the best sum of average precision and F1 on {val} were kept"
    chosen = {"validation": "chosen on the validation patients", "settings": "set beforehand"}
    yield (
        f"{best if run.summary.weights == 'best' else 'The last weights were kept'}, and the confidence threshold of "
        f"{run.summary.threshold:g} was {chosen.get(run.summary.threshold_from, 'the default')}."
    )
    yield "No ensemble of detectors was used."


def _word(setting: str) -> str:
    return _WORDS.get(setting, setting)


def _start(training: Training) -> Iterator[str]:
    """Where the backbone's weights came from. A run's name is left out, since it could name a person."""
    origin, data = training.origins[-1], training.provenance.data.pretrain
    origin = "weights of an earlier run" if origin.startswith("the run ") else origin
    yield f"The backbone started from {origin}."
    if data:
        steps = f", for {count(training.pretraining['steps'], 'step')}" if training.pretraining else ""
        frames = f"{count(data.frames, 'unlabelled frame')} of {count(data.patients, 'patient')}"
        yield f"It was pretrained by contrastive learning (DetCo) on {frames}{steps}."


def _counting(material: Material) -> Iterator[str]:
    if not (predicted := material.predicted):
        return
    detector = (predicted.weights_sha256 or "")[:_HASH_DIGITS]
    if predicted.old_rule:
        yield f"B-lines were counted as the boxes of a trained detector (SHA-256 {detector}), with a white lung as one."
        return
    yield (
        f"The built-in network of lus (SHA-256 {(predicted.built_in_sha256 or 'unknown')[:_HASH_DIGITS]}), a small "
        "convolutional network, marked the pleura, separate B-lines and confluent bands along each beam. It has learnt "
        "from simulated scans alone, with settings that were chosen on two public data sets."
    )
    if detector:
        yield f"Lines that a trained detector (SHA-256 {detector}) found under that pleura were added."
    yield (
        f"Each clip was counted from 0 to {HIGHEST_COUNT} at the moment when most lines showed: separate lines counted "
        "one each, and confluent lines one for each tenth of the rib space that they filled (Anderson et al. 2013, "
        "doi:10.7863/jum.2013.32.1.115). A clip without a clear pleura was not assessable. This count has not been "
        "clinically validated."
    )


def _scores(material: Material, *, paired: bool) -> Iterator[str]:
    if not ((scores := material.main_scores) and any(one.visits for one in material.scores.values())):
        return
    yield (
        f"A visit's B-line score was the sum of its counts in {count(len(scores.sites), 'chest zone')} "
        f"({', '.join(scores.sites)}), and a zone with {POSITIVE_ZONE_COUNT} or more was positive. Of several clips "
        "of one zone, the highest count was taken, and a cine before a still. Nothing was imputed: a visit with a "
        "missing zone had no score."
    )
    if corrections := len(scores.corrections) if AUTOMATIC in material.scores else 0:
        yield f"People corrected {count(corrections, 'automatic count')}, for the scores but not for agreement."
    if len(labellers := list(material.scores.values())[-1].labellers) > 1:
        names = ", ".join(quoted(material.raters[name].name) for name in labellers)
        yield f"Where several raters counted a zone, their score took the first of: {names}."
    if paired:
        yield "A treatment's change was the sum after it minus that before, over the zones that both visits had."
    if scores.clinical:
        join = scores.clinical
        yield f"Of {count(join.rows, 'row')} of clinical data, {join.joined_rows:,} were joined to the scans."


def _statistics(material: Material, *, paired: bool) -> Iterator[str]:
    evaluation = material.detector and material.detector.evaluation
    counted = any(one.agreement.counted for one in material.comparisons)
    if evaluation and evaluation.frames:
        yield (
            f"Detections were matched one to one with labelled B-lines at an intersection over union of "
            f"{evaluation.iou:g}, and summarised by precision, recall, F1 and average precision."
        )
    if evaluation and evaluation.rated_clips:
        yield "Whole clips were ranked by the model's probability of B-lines, for the area under the ROC curve (AUC)."
    if counted:
        yield (
            "Agreement of counts was measured by the intraclass correlation ICC(2,1) (two-way random effects, absolute "
            "agreement, single rater), by kappa with quadratic weights, and by the Bland-Altman bias and 95% limits of "
            "agreement. Patients whom a model had learnt from were left out of its agreement."
        )
    if paired and material.against and material.against_is_numeric:
        heading = material.heading(material.against)
        yield f"The change was set against {heading} by Spearman's rank correlation and by least squares."
    if evaluation or counted or paired:
        yield (
            f"The 95% confidence intervals are expanded percentile intervals from {RESAMPLES:,} bootstrap resamples of "
            "patients, so that one patient's clips and visits are not taken as independent. That of a proportion is "
            "never narrower than Wilson's. None is adjusted for multiple comparisons."
        )


def _software(material: Material) -> Iterator[str]:
    yield f"This report was made with lus {version('lus-toolkit')}."
    if material.detector and (training := material.detector.training):
        last = training.provenance.invocations[-1]
        used = [
            f"{name} {number}"
            for key, name in {"lus": "lus", **_LIBRARIES}.items()
            if (number := last.versions.get(key))
        ]
        yield f"The detector was trained with {joined(used or ['lus'])} (on {last.device})."
