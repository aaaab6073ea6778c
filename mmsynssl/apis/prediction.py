"""Prediction for image and video files, as ``mmsynssl predict`` runs it."""

import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from mmsynssl.apis.inference import Inferencer
from mmsynssl.apis.prediction_files import (
    OVERLAY_SUFFIX,
    draw_sheet,
    encode_point_cloud,
    encode_prediction,
)
from mmsynssl.apis.prediction_store import (
    SHEET_SUFFIX,
    FileContents,
    PredictionStore,
    Provenance,
    is_prediction_file,
)
from mmsynssl.apis.video import (
    encode_video,
    is_video_path,
    read_video_frames,
    read_video_header,
)
from mmsynssl.geometry.cameras import check_fov
from mmsynssl.utils import (
    UserError,
    hash_file,
    hash_settings,
    lock_directory,
    track_progress,
)
from mmsynssl.utils.files import PathLike
from mmsynssl.utils.fingerprint import hash_files
from mmsynssl.utils.images import find_images, read_image

_VIDEO_SUFFIX = '.prediction.mp4'
_COUNT_MESSAGES = dict(
    replaced='Replaced {count:,} earlier prediction(s) in {root}.',
    moved='Moved {count:,} prediction(s) by another checkpoint, whose images '
    'are gone, to {root}/previous-*.',
    unrelated='{root} also holds {count:,} prediction(s) by another '
    'checkpoint for other inputs. They are unchanged.',
)


class _InputImage(NamedTuple):
    """An image's path relative to its input, and the hash of that input."""

    name: Path
    input_hash: str


def _find_input_images(
    inputs: Sequence[PathLike], output_directory: PathLike
) -> dict[Path, _InputImage]:
    """List the images in files and directories, without earlier outputs.

    A shell pattern such as ``images/*`` can expand to those outputs.
    """
    images = {}
    for path in map(Path, inputs):
        input_hash = hash_settings(os.path.realpath(path))
        if path.is_file():
            if not is_prediction_file(path):
                images[path] = _InputImage(Path(path.name), input_hash)
            continue
        try:
            names = find_images(path)
        except UserError:
            is_output = path.resolve() == Path(output_directory).resolve()
            is_output |= path.suffix == '.frames'
            if is_output and len(inputs) > 1:
                continue
            raise
        for name in names:
            images[path / name] = _InputImage(Path(name), input_hash)
    if not images:
        raise UserError(
            'The inputs hold no images other than earlier predictions. Pass '
            'image or video files, or directories of images.'
        )
    return images


def _assign_stems(names: Sequence[Path]) -> list[str]:
    """Return an output stem for each name, unique in any letter case."""
    counts = Counter(str(name.with_suffix('')).lower() for name in names)
    stems: dict[str, str] = {}
    for name in names:
        stem = str(name.with_suffix(''))
        stem = base = str(name) if counts[stem.lower()] > 1 else stem
        index = 1
        while stem.lower() in stems:
            index += 1
            stem = f'{base}-{index}'
        stems[stem.lower()] = stem
    return list(stems.values())


def _prepare_store(
    store: PredictionStore,
    images: Mapping[Path, _InputImage],
    checkpoint_hash: str,
    point_cloud: str,
    camera: str,
) -> dict[Path, Provenance]:
    """Remove outdated predictions, and return those that are missing.

    Removal comes first, so that an interrupted run leaves no old prediction
    beside a new one. ``camera`` describes the options that the model reads
    with an image, so it is part of the image's hash.
    """
    stems = _assign_stems([image.name for image in images.values()])
    readable, pending = [], {}
    for path, stem, digest in zip(images, stems, hash_files(list(images))):
        provenance = Provenance(
            stem,
            checkpoint_hash,
            digest.tobytes().hex() + camera,
            images[path].input_hash,
            point_cloud,
        )
        if digest.any():
            readable.append(provenance)
        # A file that cannot be opened stays pending, to be reported.
        is_outdated = not digest.any() or store.remove_if_outdated(provenance)
        # The frames of a video are checked one by one.
        if is_outdated or is_video_path(path):
            pending[path] = provenance
    store.remove_orphans(readable, checkpoint_hash)
    for key, message in _COUNT_MESSAGES.items():
        if count := store.counts[key]:
            print(message.format(count=count, root=store.root))
    return pending


class _InputError(UserError):
    """The failure of one input, which does not stop the others."""


@contextmanager
def _convert_input_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise _InputError(str(error)) from error
    except (RuntimeError, MemoryError) as error:
        raise _InputError(
            f'The model cannot run on {path}, which may be too small or too '
            f'large for it: {type(error).__name__}: {error}'
        ) from error


class _FilePredictor:
    """Writes the predictions of input files to a store.

    Each image is a batch of its own, so that neither its result nor its
    failure depends on the other inputs.
    """

    def __init__(
        self, inferencer: Inferencer, store: PredictionStore, fov: float | None
    ) -> None:
        self.inferencer, self.store, self.fov = inferencer, store, fov

    def _predict_image(
        self, image: np.ndarray, path: Path, provenance: Provenance
    ) -> int:
        """Write the prediction of an image or frame; return its byte count."""
        style = self.inferencer.predictor.style
        with _convert_input_errors(path):
            fov = self.fov or self.inferencer.infer_fov(image.shape[:2], path)
            prediction = self.inferencer(image, fov)
            files = encode_prediction(image, prediction, style)
            if provenance.point_cloud:
                files['.ply'] = encode_point_cloud(image, prediction, fov)
            self.store.check_writable(provenance.stem, files)
        sheet = draw_sheet(image, prediction, style)
        self.store.write(provenance, files, sheet)
        return sum(
            len(x) if isinstance(x, bytes) else x.nbytes
            for x in files.values()
        )

    def _predict_frames(
        self, path: Path, provenance: Provenance, expected_count: int
    ) -> list[str]:
        """Write the missing frames of a video; return the stems of all."""
        stems = []
        for index, frame in enumerate(
            track_progress(
                read_video_frames(path), path.name, 'frame', expected_count
            )
        ):
            frame_provenance = provenance.for_frame(index)
            stems.append(frame_provenance.stem)
            if not self.store.remove_if_outdated(frame_provenance):
                continue
            byte_count = self._predict_image(frame, path, frame_provenance)
            byte_count *= expected_count - len(stems)
            if byte_count > shutil.disk_usage(self.store.root).free:
                raise _InputError(
                    f'The remaining frames of {path} need '
                    f'{byte_count / 1e9:,.1f} GB, more than is free in '
                    f'{self.store.root}. Shorten or downscale the video, or '
                    'choose another --out.'
                )
        return stems

    def _predict_video(self, path: Path, provenance: Provenance) -> None:
        """Write each frame's prediction, then a video that shows them."""
        with _convert_input_errors(path):
            expected_count, frame_rate = read_video_header(path)
        stems = self._predict_frames(path, provenance, expected_count)
        # Some containers only estimate their frame count.
        if len(stems) < 0.9 * expected_count:
            print(
                f'Only {len(stems):,} of the {expected_count:,} frames of '
                f'{path} could be decoded. It may be truncated.',
                file=sys.stderr,
            )
        if not self.store.remove_if_outdated(provenance):
            return
        # A sheet shows every output, but it has no legend of the classes.
        is_segmentor = 'seg' in self.inferencer.output_names
        suffix = OVERLAY_SUFFIX if is_segmentor else SHEET_SUFFIX
        paths = [self.store.get_path(stem, suffix) for stem in stems]
        with _convert_input_errors(path):
            video = encode_video(map(read_image, paths), frame_rate)
            files: FileContents = {_VIDEO_SUFFIX: video}
            self.store.check_writable(provenance.stem, files)
        sheet = Image.fromarray(read_image(paths[0]))
        self.store.write(provenance, files, sheet)

    def predict_file(self, path: Path, provenance: Provenance) -> None:
        """Write the prediction of an image or video file.

        Raises:
            _InputError: If it cannot be read or predicted.
        """
        if is_video_path(path):
            self._predict_video(path, provenance)
            return
        with _convert_input_errors(path):
            image = read_image(path)
        self._predict_image(image, path, provenance)


def predict_files(
    checkpoint: PathLike,
    images: PathLike | Sequence[PathLike],
    out: PathLike,
    point_cloud: bool = False,
    fov: float | None = None,
) -> int:
    """Write the results of ``Inferencer`` for files, with visualizations.

    Subdirectories are kept, and images that share a stem keep their suffixes.
    An image is skipped if its content and the checkpoint's are those of its
    existing prediction. Otherwise all files of that prediction are replaced.

    Args:
        checkpoint: A checkpoint file or a work directory.
        images: Image files, video files, and directories to search
            recursively for images.
        out: The output directory.
        point_cloud: Whether to write ``<stem>.ply`` from the predicted depth.
        fov: The horizontal field of view in degrees, for point clouds and
            geometry models. The default is ``Inferencer.infer_fov``.

    Returns:
        The number of input files, including the skipped ones.

    Raises:
        UserError: If any input fails, after all others have been predicted.
    """
    if fov is not None:
        check_fov(fov, '--fov')
    inputs = [images] if isinstance(images, str | os.PathLike) else images
    input_images = _find_input_images(inputs, out)
    inferencer = Inferencer(checkpoint)
    if point_cloud and 'depth' not in inferencer.output_names:
        raise UserError(
            f'--point-cloud needs a depth model, and {checkpoint} predicts '
            f'only {", ".join(inferencer.output_names)}.'
        )
    errors, fov_option = [], f'fov={fov and float(fov)}'
    with lock_directory(out):
        store = PredictionStore(out)
        pending = _prepare_store(
            store,
            input_images,
            hash_file(inferencer.checkpoint_path),
            fov_option if point_cloud else '',
            fov_option if inferencer.predictor.uses_fov else '',
        )
        predictor = _FilePredictor(inferencer, store, fov)
        for path in track_progress(pending, 'Predicting', 'image'):
            try:
                predictor.predict_file(path, pending[path])
            except _InputError as error:
                errors.append(str(error))
    image_count = len(input_images)
    if errors:
        summary = f'{image_count - len(errors)} of {image_count} images done.'
        raise UserError('\n'.join([summary, *errors]))
    return image_count
