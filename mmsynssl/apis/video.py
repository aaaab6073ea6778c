"""Reading and writing video files, through OpenCV's FFmpeg backend."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from mmsynssl.utils import UserError
from mmsynssl.utils.files import PathLike

VIDEO_SUFFIXES = frozenset(
    [
        *('.3gp', '.avi', '.flv', '.m2ts', '.m4v', '.mkv', '.mov', '.mp4'),
        *('.mpeg', '.mpg', '.mts', '.ogv', '.webm', '.wmv'),
    ]
)
_DEFAULT_FRAME_RATE = 25


def is_video_path(path: PathLike) -> bool:
    """Return whether ``path`` has the suffix of a video."""
    return Path(path).suffix.lower() in VIDEO_SUFFIXES


@contextmanager
def _open_video(path: PathLike) -> Iterator[cv2.VideoCapture]:
    # FFmpeg would interpret a relative path with a colon as a URL.
    absolute_path = str(Path(path).expanduser().absolute())
    capture = cv2.VideoCapture(absolute_path, cv2.CAP_FFMPEG)
    try:
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        if not capture.grab():
            raise UserError(
                f'Cannot read the video {path}: it is missing or corrupt, or '
                'OpenCV lacks its codec. Convert it to H.264 in an MP4 file.'
            )
        yield capture
    finally:
        capture.release()


def read_video_header(path: PathLike) -> tuple[int, float]:
    """Return a video's frame count and its frames per second.

    Some containers give only an estimate of the count, or 0.
    """
    with _open_video(path) as capture:
        frame_count = max(0, int(capture.get(cv2.CAP_PROP_FRAME_COUNT)))
        frame_rate = capture.get(cv2.CAP_PROP_FPS)
    return frame_count, frame_rate if frame_rate > 0 else _DEFAULT_FRAME_RATE


def read_video_frames(path: PathLike) -> Iterator[np.ndarray]:
    """Yield the upright frames of a video as (H, W, 3) RGB uint8 arrays.

    Raises:
        UserError: If no frame can be decoded.
    """
    with _open_video(path) as capture:
        is_decoded, frame = capture.retrieve()
        while is_decoded:
            yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
            is_decoded, frame = capture.read()


def encode_video(frames: Iterable[np.ndarray], frame_rate: float) -> bytes:
    """Encode frames as MPEG-4 Part 2, which every OpenCV wheel can write.

    Args:
        frames: At least one (H, W, 3) RGB uint8 array, all of one size. An
            odd height or width loses its last row or column.
        frame_rate: The number of frames per second.

    Returns:
        The content of an MP4 file.
    """
    frames = iter(frames)
    first_frame = next(frames)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, 'video.mp4')
        codec = cv2.VideoWriter.fourcc(*'mp4v')
        size = first_frame.shape[1::-1]
        writer = cv2.VideoWriter(str(path), codec, frame_rate, size)
        if not writer.isOpened():
            raise UserError(
                f'OpenCV cannot encode a video of {size[0]} x {size[1]} '
                f'pixels at {frame_rate:g} frames per second.'
            )
        for frame in itertools.chain([first_frame], frames):
            writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
        writer.release()
        return path.read_bytes()
