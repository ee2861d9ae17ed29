"""A run's metrics: a parquet table, TensorBoard events and a picture of the curves."""

import io
import time
from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter

import pandas as pd
import pyarrow as pa
from tensorboard.compat.proto.event_pb2 import Event  # type: ignore[import-untyped]
from tensorboard.compat.proto.summary_pb2 import Summary  # type: ignore[import-untyped]
from tensorboard.summary.writer.record_writer import RecordWriter  # type: ignore[import-untyped]

from lusdata.manifests.table import Column, Manifest
from lustrain.runs.folder import RunFolder

METRICS = Manifest(
    "metrics",
    "metric at one step",
    ("step", "metric"),
    (
        Column("step", pa.int64(), "Steps done, from 1."),
        Column("metric", pa.string(), "Its name; the part before a `/` is its group."),
        Column("value", pa.float64(), "Its value."),
    ),
)
_TABLE, _CURVES = "metrics.parquet", "curves.png"
# PyTorch's own writer would put the host's name in the file's name.
_EVENTS = "tensorboard/events.out.tfevents.lus"


class MetricsLog:
    """Events are written as they come, so that TensorBoard can follow the run. The other files are on request."""

    def __init__(self, folder: RunFolder, first_step: int) -> None:
        """Carry on after `first_step`, dropping whatever a killed run logged beyond its checkpoint."""
        self._folder = folder
        self._steps: dict[int, dict[str, float]] = {}
        folder.write(_EVENTS, b"")
        self._append_event(Event(wall_time=time.time(), file_version="brain.Event:2"))
        if first_step:
            stored = METRICS.read(folder.path / _TABLE).query("step <= @first_step")
            for step, rows in groupby(stored.itertuples(index=False), key=itemgetter(0)):
                self.add(step, {metric: value for _, metric, value in rows})

    def add(self, step: int, values: Mapping[str, float]) -> None:
        self._steps.setdefault(step, {}).update(values)
        summary = Summary(value=[Summary.Value(tag=name, simple_value=value) for name, value in values.items()])
        self._append_event(Event(wall_time=time.time(), step=step, summary=summary))

    def recent(self) -> dict[str, float]:
        """Each metric's mean over the last twentieth of the steps so far."""
        rows = list(self._steps.values())
        means = pd.DataFrame(rows[-max(1, len(rows) // 20) :]).mean()
        return {str(name): float(value) for name, value in sorted(means.items())}

    def save(self) -> None:
        rows = [(step, name, value) for step, values in self._steps.items() for name, value in values.items()]
        self._folder.write(_TABLE, METRICS.encode(pd.DataFrame(rows, columns=METRICS.schema.names)))

    def draw(self) -> None:
        from matplotlib.figure import Figure  # Slow to load, and the first step need not wait for it.

        table = pd.DataFrame.from_dict(self._steps, orient="index")
        groups = sorted({name.partition("/")[0] for name in table.columns})
        figure = Figure(figsize=(4.5 * len(groups), 3.6))
        figure.subplots_adjust(left=0.2 / len(groups), right=0.99, bottom=0.14, wspace=0.25)
        for axes, group in zip(figure.subplots(1, len(groups), squeeze=False)[0], groups, strict=True):
            for name in sorted(name for name in table.columns if name.partition("/")[0] == group):
                values = table[name].dropna()
                smooth = values.rolling(max(1, len(values) // 50), min_periods=1).mean()
                axes.plot(smooth, marker="." if len(values) < 30 else "", label=name.rpartition("/")[2])
            axes.set(title=group.replace("_", " "), xlabel="step")
            axes.legend(fontsize="small", loc="center right")
        picture = io.BytesIO()
        figure.savefig(picture, format="png", dpi=90)
        self._folder.write(_CURVES, picture.getvalue())

    def _append_event(self, event: Event) -> None:
        with (self._folder.path / _EVENTS).open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())
