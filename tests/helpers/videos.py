"""Generated video files."""

import cv2

from tests.helpers.dense_data import generate_image


def write_video(path, frame_count):
    """Write ``generate_image(index, (64, 48))`` at 12 frames per second."""
    codec = cv2.VideoWriter.fourcc(*'MJPG')
    writer = cv2.VideoWriter(str(path), codec, 12, (64, 48))
    for index in range(frame_count):
        writer.write(generate_image(index, (64, 48))[..., ::-1].copy())
    writer.release()
