"""The output directory of ``predict``.

An image's prediction is the sheet ``<stem>.prediction.png`` and further files
whose names start with the stem. The sheet's text chunks list those files and
identify the inputs. It is written before them and deleted after them, so it
names every file that belongs to ``predict``, even after a crash.
"""

import dataclasses
import json
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from mmsynssl.utils import UserError, atomic_write
from mmsynssl.utils.file_index import record_output_file
from mmsynssl.utils.files import PathLike, make_directory

#: The content of each file by its suffix; arrays are saved in NumPy's format.
FileContents = dict[str, np.ndarray | bytes]

SHEET_SUFFIX = '.prediction.png'
# Between the stem of a video and the index of a frame.
_FRAME_INFIX = '.frames/'
# A format version, then the suffixes of the files, separated by spaces. An
# entry without a leading dot is a task, and stands for `.<task>.npy`.
_FILES_KEY = 'mmsynssl'
_PROVENANCE_KEY = 'mmsynssl.provenance'


@dataclasses.dataclass(frozen=True)
class Provenance:
    """What a prediction was computed from.

    Attributes:
        stem: The common prefix of its files, relative to the directory.
        checkpoint_hash: The hash of the checkpoint's content.
        image_hash: The hash of the image's content.
        input_hash: The hash of the path of the input, a file or a directory,
            in which the image was found.
        point_cloud: The options of its point cloud; empty if it has none.
    """

    stem: str
    checkpoint_hash: str
    image_hash: str
    input_hash: str
    point_cloud: str = ''

    def for_frame(self, index: int) -> 'Provenance':
        """Return the provenance of a frame, given that of its video."""
        stem = f'{self.stem}{_FRAME_INFIX}{index:06d}'
        return dataclasses.replace(self, stem=stem)


def _read_record(stem: Path) -> tuple[list[Path], Provenance | None]:
    """Return a prediction's paths, the sheet last, and its provenance."""
    try:
        with Image.open(f'{stem}{SHEET_SUFFIX}') as sheet:
            _, *entries = sheet.info[_FILES_KEY].split()
            fields = sheet.info.get(_PROVENANCE_KEY)
    except (OSError, KeyError):
        return [], None
    suffixes = [x if x.startswith('.') else f'.{x}.npy' for x in entries]
    paths = [Path(f'{stem}{suffix}') for suffix in (*suffixes, SHEET_SUFFIX)]
    return paths, Provenance(**json.loads(fields)) if fields else None


def is_prediction_file(path: Path) -> bool:
    """Return whether ``path`` is a sheet, or a file that belongs to one."""
    stems = path.with_suffix(''), path.with_suffix('').with_suffix('')
    if path.suffix == '.npy':
        return Path(f'{stems[1]}{SHEET_SUFFIX}').is_file()
    return path.name.endswith(SHEET_SUFFIX) or any(
        path in _read_record(stem)[0] for stem in stems
    )


def _exclude_from_inputs(path: Path) -> None:
    if path.suffix in ('.jpg', '.png') and not path.match(f'*{SHEET_SUFFIX}'):
        record_output_file(path)


def _has_content(path: Path, content: np.ndarray | bytes) -> bool:
    try:
        if isinstance(content, bytes):
            return path.read_bytes() == content
        return np.array_equal(np.load(path, mmap_mode='r'), content)
    except (OSError, EOFError, ValueError):
        return False


class PredictionStore:
    """Writes predictions, and removes those that a new run supersedes.

    Args:
        root: The directory. The caller holds its lock.

    Attributes:
        counts: The number of earlier predictions that were ``replaced``, were
            ``moved``, or are ``unrelated`` and from another checkpoint.
    """

    def __init__(self, root: PathLike) -> None:
        self.root = Path(root)
        self.counts: Counter[str] = Counter()

    def get_path(self, stem: str, suffix: str) -> Path:
        """Return the path of one file of a prediction."""
        return self.root / f'{stem}{suffix}'

    def _delete(self, paths: Collection[Path]) -> None:
        for path in paths:
            path.unlink(missing_ok=True)
        self.counts['replaced'] += bool(paths)

    def _archive(self, paths: Collection[Path], checkpoint_hash: str) -> None:
        directory = self.root / f'previous-{checkpoint_hash[:12]}'
        for path in filter(Path.exists, paths):
            destination = directory / path.relative_to(self.root)
            make_directory(destination.parent)
            _exclude_from_inputs(destination)
            path.replace(destination)
        self.counts['moved'] += 1

    def remove_if_outdated(self, expected: Provenance) -> bool:
        """Delete a prediction unless it is complete and up to date.

        Args:
            expected: The provenance of the prediction that is requested.

        Returns:
            Whether the prediction has to be computed.
        """
        paths, actual = _read_record(self.root / expected.stem)
        if (
            actual is not None
            and actual.checkpoint_hash == expected.checkpoint_hash
            and actual.image_hash == expected.image_hash
            and expected.point_cloud in ('', actual.point_cloud)
            and all(map(Path.is_file, paths))
        ):
            return False
        self._delete(paths)
        return True

    def remove_orphans(
        self, requested: Collection[Provenance], checkpoint_hash: str
    ) -> None:
        """Handle earlier predictions under stems that are not requested.

        Only those found in one of the same inputs are touched. If the image
        now has another stem, its prediction is deleted. If it is gone, the
        prediction cannot be computed again, so one from another checkpoint is
        moved to ``previous-<checkpoint hash>/``. Outdated frames of a
        requested video are deleted.

        Args:
            requested: The predictions of this run.
            checkpoint_hash: The hash of this run's checkpoint.
        """
        stems = {item.stem.casefold(): item for item in requested}
        inputs = {item.input_hash for item in requested}
        images = {(item.input_hash, item.image_hash) for item in requested}
        for path in list(self.root.rglob(f'*{SHEET_SUFFIX}')):
            stem = str(path.relative_to(self.root)).removesuffix(SHEET_SUFFIX)
            if stem.casefold() in stems:
                continue
            video_stem = stem.rpartition(_FRAME_INFIX)[0]
            if video := stems.get(video_stem.casefold()):
                self.remove_if_outdated(dataclasses.replace(video, stem=stem))
                continue
            paths, actual = _read_record(self.root / stem)
            # With another stem, it belongs to a nested output directory.
            if actual is None or actual.stem != stem:
                continue
            is_outdated = actual.checkpoint_hash != checkpoint_hash
            if (actual.input_hash, actual.image_hash) in images:
                self._delete(paths)
            elif is_outdated and actual.input_hash in inputs:
                self._archive(paths, actual.checkpoint_hash)
            else:
                self.counts['unrelated'] += is_outdated

    def check_writable(self, stem: str, files: FileContents) -> None:
        """Check that writing a prediction would overwrite no user's file.

        Args:
            stem: A stem for which ``remove_if_outdated`` returned true.
            files: The files of the prediction, other than its sheet.

        Raises:
            UserError: If a file with other content has one of their names.
        """
        for suffix, content in files.items():
            path = self.get_path(stem, suffix)
            if path.exists() and not _has_content(path, content):
                raise UserError(
                    f'{path} exists, and no {SHEET_SUFFIX} file lists it as a '
                    'prediction. Move or delete it, or choose another --out.'
                )

    def write(
        self, provenance: Provenance, files: FileContents, sheet: Image.Image
    ) -> None:
        """Write a prediction.

        Args:
            provenance: Its stem and inputs.
            files: Its files, other than the sheet.
            sheet: Its visualization.
        """
        text = PngInfo()
        text.add_text(_FILES_KEY, ' '.join(['2', *files]))
        text.add_text(_PROVENANCE_KEY, json.dumps(vars(provenance)))
        sheet_path = self.get_path(provenance.stem, SHEET_SUFFIX)
        with atomic_write(sheet_path) as temporary_path:
            sheet.save(temporary_path, pnginfo=text)
        for suffix, content in files.items():
            path = self.get_path(provenance.stem, suffix)
            _exclude_from_inputs(path)
            with atomic_write(path) as temporary_path:
                if isinstance(content, bytes):
                    temporary_path.write_bytes(content)
                else:
                    np.save(temporary_path, content)
