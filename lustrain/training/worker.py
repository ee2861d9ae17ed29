"""One rank of `--devices N`, as `runs.launch` starts it."""

import json
import logging
import os
import sys
from pathlib import Path

from lusdata.errors import LusError
from lustrain.runs.stage_settings import FinetuneSettings, PretrainSettings
from lustrain.training.finetuning import plan_finetuning
from lustrain.training.pretraining import plan_pretraining
from lustrain.training.request import Request
from lustrain.training.stage import run_stage


def main(meeting: Path) -> int:
    call, rank = json.loads((meeting / "call.json").read_bytes()), int(os.environ["RANK"])
    log = logging.getLogger("lustrain")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.ERROR if rank else call["log_level"])
    try:
        if call["stage"] == "pretrain":
            run_stage(PretrainSettings, plan_pretraining, Request(**call["request"]))
        else:
            run_stage(FinetuneSettings, plan_finetuning, Request(**call["request"]))
    except (LusError, OSError) as error:
        (meeting / f"error-{rank:04}.json").write_text(json.dumps([str(error), getattr(error, "signal_number", 0)]))
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
