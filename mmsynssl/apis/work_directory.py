"""The checkpoint that a work directory stands for."""

import json
import re
from pathlib import Path

from mmsynssl.compat.checkpoints import find_checkpoint, find_latest_checkpoint
from mmsynssl.utils.files import PathLike

# The directory of the last stage of a self-training round.
_FINAL_STAGE = re.compile(r'student(_ft)?(?:_(\d+))?')


def _find_winning_control(directory: Path) -> Path | None:
    """Return the control's checkpoint, if the results name it as better."""
    scores_path = directory / 'scores.json'
    if not scores_path.is_file():
        return None
    named = Path(json.loads(scores_path.read_bytes()).get('checkpoint', ''))
    # The work directory may have been moved since.
    is_control = named.parent.name == 'control'
    return directory / 'control' / named.name if is_control else None


def _find_last_student(directory: Path) -> Path | None:
    """Return the directory of the last student, fine-tuned if it was."""
    # Until the run has finished, a student may still await fine-tuning.
    is_finished = (directory / 'table.json').is_file()
    stages = {
        (int(match[2] or 1), bool(match[1])): stage
        for stage in directory.iterdir()
        if (match := _FINAL_STAGE.fullmatch(stage.name))
        and (match[1] or is_finished)
    }
    return stages[max(stages)] if stages else None


def find_model_checkpoint(path: PathLike) -> Path:
    """Call ``find_checkpoint``, also for self-training's work directory.

    Args:
        path: A checkpoint file or a work directory. That of self-training
            stands for the student of its last round, fine-tuned if it was, or
            for the control if that scored better.
    """
    directory = Path(path).expanduser()
    is_workflow = directory.is_dir() and not find_latest_checkpoint(directory)
    if is_workflow and (student := _find_last_student(directory)):
        path = _find_winning_control(directory) or student
    return find_checkpoint(path)
