"""The rule by which every workflow reuses, resumes or repeats a stage.

A stage is a directory with a ``stage.json`` that holds the hash of everything
that determines its result and, once the stage has finished, the result.
"""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmsynssl.engine.distributed import (
    lock_work_dir,
    print_on_main_process,
    run_on_main_process,
)
from mmsynssl.utils import UserError, hash_settings, write_json
from mmsynssl.utils.files import PathLike, is_ignored_file

STAGE_FILE = 'stage.json'
# Part of every key. Version 1 did not cover the content of input files, so
# its stages cannot be verified and never match.
_STAGE_VERSION = 2

Fingerprint = Mapping[str, Any]


def compute_stage_key(fingerprint: Fingerprint) -> str:
    """Return the 12 hexadecimal digits that identify a stage."""
    return hash_settings([_STAGE_VERSION, fingerprint])


def get_stage_directory(prefix: PathLike, fingerprint: Fingerprint) -> Path:
    """Return ``<prefix>-<key>``, for stages that are kept side by side."""
    return Path(f'{prefix}-{compute_stage_key(fingerprint)}')


def _read_record(directory: Path) -> dict[str, Any]:
    path = directory / STAGE_FILE
    if not path.is_file():
        return {}
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(
            f'{path} is not valid JSON ({error}). Restore the file, or move '
            f'{directory} away to run the stage again.'
        ) from error


def read_stage_result(directory: PathLike, fingerprint: Fingerprint) -> Any:
    """Read the stored result of a stage without running or locking it.

    Args:
        directory: The directory of the stage.
        fingerprint: As for :func:`run_stage`.

    Returns:
        The result, or ``None`` if the stage is unfinished or stale.
    """
    record = _read_record(Path(directory))
    is_current = record.get('key') == compute_stage_key(fingerprint)
    return record.get('result') if is_current else None


def archive_stage(directory: PathLike, reason: str) -> None:
    """Rename a stage to ``<directory>.<key>``; other directories are kept.

    Only the main process calls this function.

    Args:
        directory: The directory of the stage.
        reason: Why the stage is stale, as a sentence without its period.
    """
    directory = Path(directory)
    if record := _read_record(directory):
        archive = directory.with_name(f'{directory.name}.{record["key"]}')
        while archive.exists():
            archive = archive.with_name(f'{archive.name}_')
        directory.rename(archive)
        print_on_main_process(f'{reason}: moved {directory} to {archive}.')


def _restore_stage(directory: Path, key: str) -> None:
    """Move an archived stage back, if its directory is absent or empty."""
    archive = directory.with_name(f'{directory.name}.{key}')
    if _read_record(archive).get('key') == key:
        with suppress(OSError):
            archive.rename(directory)
            print_on_main_process(f'Restored {directory} from {archive}.')


def _open_stage(
    directory: Path, fingerprint: Fingerprint
) -> dict[str, Any] | None:
    """Return the stage's record, or ``None`` after archiving a stale one."""
    current: dict[str, Any] = dict(
        key=compute_stage_key(fingerprint),
        inputs={name: hash_settings(x) for name, x in fingerprint.items()},
    )
    if not (record := _read_record(directory)):
        if not all(is_ignored_file(path.name) for path in directory.iterdir()):
            raise UserError(
                f'{directory} holds other work. Move it, or choose another '
                '--work-dir.'
            )
        write_json(directory / STAGE_FILE, record := current)
    if record['key'] == current['key']:
        return record
    if 'inputs' in record:
        old, new = record['inputs'], current['inputs']
        names = [name for name in old | new if old.get(name) != new.get(name)]
        reason = f'The settings or input files of {", ".join(names)} changed'
    else:
        reason = 'An earlier release did not record the input files'
    archive_stage(directory, reason)
    return None


def run_stage(
    directory: PathLike,
    fingerprint: Fingerprint,
    compute_result: Callable[[Path], Any],
) -> Any:
    """Return the stored result of a stage, or compute and store it.

    Every rank must call this function. A directory with another fingerprint
    is renamed to ``<directory>.<key>``, and is restored if that fingerprint
    is requested again. Nothing is deleted.

    Args:
        directory: The directory of the stage, which is locked meanwhile.
        fingerprint: JSON-serializable values that determine the result, such
            as those of ``compute_config_fingerprint``. When a stage is stale,
            the keys whose values changed are printed.
        compute_result: Receives the absolute directory, resumes any partial
            work in it, and returns a JSON-serializable result.

    Returns:
        The result of ``compute_result``, from this call or an earlier one.

    Raises:
        UserError: If the directory is locked, or is neither empty nor a stage.
    """
    directory = Path(os.path.abspath(directory))
    key = compute_stage_key(fingerprint)
    run_on_main_process(_restore_stage, directory, key)
    with lock_work_dir(directory):
        record = run_on_main_process(_open_stage, directory, fingerprint)
        if record and 'result' in record:
            print_on_main_process(f'{directory} is finished already.')
        elif record:
            record['result'] = compute_result(directory)
            run_on_main_process(write_json, directory / STAGE_FILE, record)
    if record is None:  # the lock file moved with the archived directory
        return run_stage(directory, fingerprint, compute_result)
    return record['result']
