"""The files in which every workflow publishes its results."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock
from PIL import Image

from mmsynssl.engine.distributed import print_on_main_process
from mmsynssl.utils import atomic_write, hash_settings, write_json
from mmsynssl.utils.files import PathLike, make_directory
from mmsynssl.visualization import (
    Run,
    Table,
    read_tables,
    save_image,
    write_report,
)

REPORT_FILE = 'report.html'
PREDICTIONS_FILE = 'predictions.png'
CLASS_TABLE_FILE = 'table_classes.json'
PREDICTIONS_CAPTION = 'Test images'
#: Ends the names of the JSON files whose scores are on the training split.
TRAIN_SUFFIX = '_train'
_ARCHIVE_DIRECTORY = 'previous_results'
_KEY_FILE = '.results_key'
_RESULT_FILES = (
    *(REPORT_FILE, PREDICTIONS_FILE, 'table.json', 'scores.json'),
    *(f'table{TRAIN_SUFFIX}.json', f'scores{TRAIN_SUFFIX}.json'),
    CLASS_TABLE_FILE,
)


def lock_results(work_dir: PathLike) -> FileLock:
    """Return the reentrant lock on the result files of ``work_dir``."""
    path = make_directory(work_dir).resolve() / '.table.lock'
    return FileLock(path, is_singleton=True)


def archive_stale_results(work_dir: PathLike, fingerprint: Any) -> None:
    """Move result files of other inputs to ``previous_results/<time>/``.

    The main process calls this before the first stage. Old tables then do not
    remain beside new stages, and another run's tables are not overwritten.

    Args:
        work_dir: The work directory of the workflow.
        fingerprint: JSON-serializable values that identify the whole run.
    """
    key, key_path = hash_settings(fingerprint), Path(work_dir, _KEY_FILE)
    with lock_results(work_dir):
        if key_path.is_file() and key_path.read_text() == key:
            return
        paths = [Path(work_dir, name) for name in _RESULT_FILES]
        if paths := list(filter(Path.is_file, paths)):
            timestamp = time.strftime('%Y%m%d_%H%M%S')
            archive = Path(work_dir, _ARCHIVE_DIRECTORY, timestamp)
            while archive.exists():
                archive = archive.with_name(f'{archive.name}_')
            make_directory(archive)
            for path in paths:
                path.rename(archive / path.name)
            print_on_main_process(f'Moved earlier results to {archive}.')
        with atomic_write(key_path) as temporary_path:
            temporary_path.write_text(key)


def write_results(
    work_dir: PathLike,
    table: Table,
    scores: Mapping[str, Any] | None = None,
    *,
    predictions: Image.Image | None = None,
    facts: Mapping[str, str] | None = None,
    runs: Sequence[Run] = (),
    suffix: str = '',
) -> None:
    """Write ``table.json``, ``report.html`` and the optional result files.

    Only the main process calls this function.

    Args:
        work_dir: The work directory of the workflow.
        table: The summary. The report also shows the other ``table*.json``.
        scores: The content of ``scores.json``.
        predictions: The contact sheet for ``predictions.png`` and the report.
        facts: Named values that the report lists for the workflow.
        runs: Further runs for the report, such as the rows of a study.
        suffix: Ends the stems of the JSON files: empty or ``TRAIN_SUFFIX``.
    """
    work_dir = Path(work_dir)
    summary = Run(str(work_dir), dict(facts or {}))
    with lock_results(work_dir):
        if scores is not None:
            write_json(work_dir / f'scores{suffix}.json', scores)
        table.save(work_dir / f'table{suffix}.json')
        if predictions is not None:
            save_image(work_dir / PREDICTIONS_FILE, predictions)
            summary.images[PREDICTIONS_CAPTION] = predictions
        summary.tables = read_tables(work_dir)
        write_report(work_dir / REPORT_FILE, [*runs, summary])
