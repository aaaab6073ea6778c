"""Minimal versions of the long-running commands, and their results."""

import json
import time
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pytest
import torch

from mmsynssl.compat.checkpoints import find_latest_checkpoint, read_checkpoint
from tests.helpers import runs, selftrain_runs
from tests.integration.test_faults import jobs

TRAINING = runs.SMALL_OPTIONS | {
    'train_cfg.max_iters': 6,
    'train_cfg.val_interval': 3,
    'val_dataloader.batch_size': 1,
    'train_dataloader.num_workers': 1,
    'default_hooks.checkpoint.interval': 2,
    'default_hooks.checkpoint.max_keep_ckpts': -1,
}


@dataclass
class Command:
    """A command whose ``argv`` has ``{}`` for its output directory.

    Attributes:
        progress_pattern: A glob that matches once the job has started work.
    """

    root: Path
    argv: list
    progress_pattern: str
    options: dict = field(default_factory=dict)

    def get_argv(self, out):
        return [str(item).replace('{}', str(out)) for item in self.argv]

    def start(self, out, *extra_args, setups=()):
        return jobs.Job(
            out.with_suffix('.log'),
            *self.get_argv(out),
            *extra_args,
            setups=[jobs.use_small_shards, *setups],
            MMSYNSSL_CACHE=out / 'cache',
            **self.options,
        )

    def run(self, out, *extra_args, status=0, setups=()):
        with self.start(out, *extra_args, setups=setups) as job:
            return job.wait_for_exit(status)

    def wait_for_work(self, job, out):
        job.wait_until(lambda: any(out.glob(self.progress_pattern)))

    @cached_property
    def reference_directory(self):
        """The output directory of an uninterrupted run."""
        out = self.root / 'reference'
        with self.start(out) as job:
            self.wait_for_work(job, out)
            start_time = time.monotonic()
            job.wait_for_exit()
        self.duration_seconds = time.monotonic() - start_time
        return out

    @staticmethod
    def get_output_timestamps(out):
        """Return the mtime of each shard and each last checkpoint."""
        files = [
            *out.rglob('[0-9]*.arrow'),
            *(
                find_latest_checkpoint(p.parent)
                for p in out.rglob('last_che*')
            ),
        ]
        return {file: file.stat().st_mtime_ns for file in files}

    @staticmethod
    def assert_same_outputs(out, reference):
        """Assert that shards, scores and final tensors are bit-identical."""

        def read_outputs(directory):
            files = (
                *directory.rglob('[0-9]*.arrow'),
                *directory.rglob('table.json'),
            )
            # A label store's name depends on a checkpoint's timestamp.
            return sorted((f.name, f.read_bytes()) for f in files)

        assert read_outputs(out) == read_outputs(reference)
        pointers = [
            p.relative_to(reference) for p in reference.rglob('last_che*')
        ]
        assert pointers or read_outputs(reference)
        for pointer in pointers:
            actual, expected = (
                read_checkpoint(f / pointer.parent) for f in (out, reference)
            )
            for get_state in (
                lambda c: c['state_dict'],
                lambda c: c['optimizer']['state'],
                lambda c: c.get('domain_discriminator', {}).get('state_dict'),
            ):
                torch.testing.assert_close(
                    get_state(actual) or {},
                    get_state(expected) or {},
                    rtol=0,
                    atol=0,
                )


def write_transfer_config(data, file):
    config = selftrain_runs.build_small_config(data, 'unused')
    config.pop('selftrain')
    config.data_preprocessor.update(mean=[0] * 3, std=[255] * 3)
    config.model.backbone = dict(type='mmsynssl.TransferBackbone', network={})
    config.model.decode_head = dict(
        type='FCNHead', in_channels=256, channels=4, num_classes=3
    )
    config.optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01))
    config.train_dataloader.dataset.pipeline[2].scale = 64, 64
    config.test_dataloader.dataset.pipeline[1].scale = 64, 64
    config.dump(file)


@pytest.fixture(autouse=True)
def set_data_root(pretraining_data, monkeypatch):
    monkeypatch.setenv('MMSYNSSL_DATA', str(pretraining_data))


@pytest.fixture(scope='session')
def commands(tmp_path_factory, pretraining_data, pretrained):
    data = tmp_path_factory.mktemp('dense')
    selftrain_runs.write_data(data)
    config = selftrain_runs.build_small_config(data, 'unused')
    config.log_level = 'INFO'
    config.dump(data / 'config.py')
    write_transfer_config(data, data / 'transfer.py')
    image_paths = sorted(map(str, data.glob('photos/*')))
    (data / 'photos.json').write_text(json.dumps(image_paths * 6))

    def create_command(argv, progress_pattern, **options):
        return Command(
            tmp_path_factory.mktemp('job'), argv, progress_pattern, options
        )

    render = '--scenes=4 --pairs=1 --size=48x32 --quality=draft --workers=1'
    scenes = pretraining_data / 'scenenet/train'
    train = ['train', runs.PAPER_CONFIG, '--work-dir={}', '--resume']
    suite = ['benchmark', pretrained, data / 'transfer.py', '--no-random']
    return dict(
        benchmark=create_command([*suite, '--work-dir={}'], '*/*/.lock'),
        render=create_command(['render', '{}', *render.split()], 'shards'),
        pack=create_command(
            ['pack', scenes, '{}/views', '--workers=2'], '*/.writers'
        ),
        label=create_command(
            [data / 'photos.json'],
            '*/*/.writers',
            target=jobs.write_pseudo_labels,
        ),
        train=create_command(
            [*train, *runs.format_cfg_options(TRAINING)], '*.py'
        ),
        selftrain=create_command(
            ['selftrain', data / 'config.py', '--work-dir={}'], '.lock'
        ),
    )
