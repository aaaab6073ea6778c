from unittest import mock

from mmsynssl.utils import (
    track_progress,
)


def test_log_file_gets_complete_lines_with_remaining_time(capsys):
    clock = [0.0]
    with (
        mock.patch('time.monotonic', lambda: clock[0]),
        mock.patch('tqdm.std.time', lambda: clock[0]),
    ):
        list(track_progress(range(5), 'Quick', 'image'))
        for _ in track_progress(range(5), 'Reading', 'image'):
            clock[0] += 10
    assert capsys.readouterr().err.split('\n') == [
        'Reading: 1/5 images in 00:10, 00:40 left',
        'Reading: 4/5 images in 00:40, 00:10 left',
        'Reading: 5/5 images in 00:50, 00:00 left',
        '',
    ]
