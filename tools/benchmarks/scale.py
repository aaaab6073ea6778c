"""Start-up, resuming and worker memory, on small and on huge indexes.

The data is links to a few files, so only the indexes are large. Each run is
tools/train.py on the paper's config, with a narrow top and two pairs a step.
"""

import argparse
import contextlib
import os
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import inputs
import torch
from harness import (
    ROOT,
    get_group_cpu_seconds,
    read_logged_steps,
    start_process,
)

from mmsynssl.store import ShardStore
from mmsynssl.utils import get_or_create_cache_directory, track_progress

CONFIG = ROOT / 'configs/synssl/alexnet_scenenet.py'
FRAME_COUNT, CLASS_COUNT = 300, 365
STEP_COUNT = 10


def write_data(root: Path, scene_count: int, image_count: int) -> None:
    """Write SceneNet as files and as a store, and Places365."""
    small = inputs.get_data_root(2, 1)
    source, room = ShardStore(small / 'rooms'), small / 'scenenet/train/0/0'
    store = ShardStore.create(
        root / 'packed/train', 'views', dict(paired=False)
    )
    shard = store.write(0, [source.read(0, 2, 0)] * FRAME_COUNT)
    for file in room.glob('*/0.*'):
        for frame in range(FRAME_COUNT):
            name = f'{file.parent.name}/{25 * frame}{file.suffix}'
            inputs.create_link(file, root / 'room' / name)
    for scene in range(scene_count):
        if scene:
            inputs.create_link(shard, store.get_shard_path(scene, FRAME_COUNT))
        directory = root / f'files/train/{scene // 1000}/{scene}'
        directory.parent.mkdir(parents=True, exist_ok=True)
        directory.unlink(missing_ok=True)
        directory.symlink_to((root / 'room').resolve())
    jpeg = (room / 'photo/0.jpg').read_bytes()
    for scene in track_progress(
        range(CLASS_COUNT), 'Linking images', 'directory'
    ):
        directory = root / f'places365/data_256/{scene}'
        directory.mkdir(parents=True, exist_ok=True)
        (first := directory / '00000000.jpg').write_bytes(jpeg)
        for index in range(1, image_count // CLASS_COUNT):
            with contextlib.suppress(FileExistsError):
                os.link(first, f'{directory}/{index:08d}.jpg')
    time.sleep(3)  # a directory that has just changed is not cached


def _get_private_megabytes(process: int) -> float:
    text = Path(f'/proc/{process}/smaps_rollup').read_text()
    return int(re.search(r'Private_Dirty: +(\d+)', text)[1]) / 1000


def time_training(
    root: Path, views: str, work_dir: str, steps: int, *arguments: str
) -> dict[str, float]:
    """Return the time to the first step, and the largest worker's MB."""
    options = {
        'train_dataloader.dataset.data_root': root / views,
        'default_hooks.adaptation.dataloader.dataset.data_root': root
        / 'places365',
        'model.neck.channels': 64,
        'train_dataloader.batch_size': 2,
        'train_dataloader.num_workers': 2,
        'train_cfg.max_iters': 10**6,
        'default_hooks.logger.interval': 1,
        'default_hooks.checkpoint.interval': 4,
    }
    command: list[Any] = [sys.executable, ROOT / 'tools/train.py', CONFIG]
    command += ['--work-dir', work_dir, '--no-validate', *arguments]
    command += ['--cfg-options', *(f'{k}={v}' for k, v in options.items())]
    start = time.monotonic()
    with start_process(command) as process:
        lines = read_logged_steps(process)
        first, _ = next(lines)
        seconds = time.monotonic() - start
        cpu = sum(get_group_cpu_seconds(process.pid).values())
        for _ in range(steps - 1):
            next(lines)
        workers = get_group_cpu_seconds(process.pid).keys() - {process.pid}
        memory = max(map(_get_private_megabytes, workers))
    return dict(step=first, seconds=seconds, cpu_seconds=cpu, worker_mb=memory)


def set_step(work_dir: str, step: int) -> None:
    """Change the iteration that a run's last checkpoint records."""
    file = Path(work_dir, 'last_checkpoint').read_text()
    content = torch.load(file, weights_only=True)
    content['meta']['iter'] = content['message_hub']['runtime_info'][
        'iter'
    ] = step
    torch.save(content, file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--scenes', type=int, default=17_000, help='of 300')
    parser.add_argument('--photos', type=int, default=1_800_000)
    args = parser.parse_args()

    def print_row(case: str, values: dict[str, float]) -> None:
        cells = ' | '.join(
            f'{x:,.1f}'.removesuffix('.0') for x in values.values()
        )
        print(f'| {case} | {cells} |', flush=True)

    print('| Case | First step | Seconds | CPU-seconds | Worker, MB |')
    print('|---|---|---|---|---|')
    for divisor in 10, 1:
        sizes = args.scenes // divisor, args.photos // divisor
        root = get_or_create_cache_directory(
            'scale', sizes, lambda x, s=sizes: write_data(x, *s)
        )
        title = f'{sizes[0] * FRAME_COUNT:,} views, {sizes[1]:,} images'
        with tempfile.TemporaryDirectory() as temporary_directory:
            time_training(root, 'files', f'{temporary_directory}/indexing', 1)
            print_row(
                f'{title}, files',
                time_training(
                    root, 'files', f'{temporary_directory}/files', STEP_COUNT
                ),
            )
            run = f'{temporary_directory}/packed'
            print_row(
                f'{title}, packed',
                time_training(root, 'packed', run, STEP_COUNT),
            )
            for step in (4, 400_000) * (divisor == 1):
                set_step(run, step)
                print_row(
                    'The same, resumed',
                    time_training(root, 'packed', run, 2, '--resume'),
                )


if __name__ == '__main__':
    main()
