"""The measurement of each row of the speed table."""

import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import inputs
from harness import BENCHMARK_DIRECTORY, ROOT, install_peer, time_steps

from mmsynssl.utils import UserError

Row = dict[str, Any]

_TRAIN_SCRIPT = ROOT / 'tools/train.py'
_PAPER_CONFIG = ROOT / 'configs/synssl/alexnet_rendered.py'
_SMALL_CONFIG = ROOT / 'configs/synssl/alexnet_quickstart.py'
_PROBE_CONFIG = ROOT / 'configs/benchmarks/classification/linear_imagenet.py'
# The benchmark's data would fit in memory, but the paper's does not.
_UNCACHED = (
    'train_dataloader.dataset.cache=False',
    'default_hooks.adaptation.dataloader.dataset.cache=False',
)


def _build_row(ours: Row, peer: Row, unit: str, settings: str) -> Row:
    return dict(
        ours=ours['rate'],
        peer=peer['rate'],
        unit=unit,
        settings=settings,
        details=dict(ours=ours, peer=peer),
    )


class SpeedBenchmark:
    """Measures rows; the method ``measure_<name>`` gives the row ``name``.

    Args:
        temporary_directory: The parent of the work directories.
        hardware: The result of ``describe_hardware``.
        seconds: Minimum duration of each timed training run.
        tiny: Shrink everything, to check only that it runs.
        blender_python: An interpreter that has ``bpy``, or ``None``.
    """

    def __init__(
        self,
        temporary_directory: Path,
        hardware: dict[str, Any],
        seconds: float,
        tiny: bool,
        blender_python: str | None,
    ) -> None:
        self.temporary_directory = temporary_directory
        self.hardware = hardware
        self.tiny = tiny
        self.has_gpu = hardware['gpu'] is not None
        self.seconds = 0 if tiny else seconds
        self.blender_python = blender_python
        # A log line waits for the GPU, so it must not come in every step.
        self.log_interval = 10 if self.has_gpu and not tiny else 1
        self.worker_count = hardware['cores']

    @functools.cached_property
    def data_root(self) -> Path:
        return inputs.get_data_root(*((2, 1) if self.tiny else (6, 8)))

    def _select_batch_size(self, on_cpu: int, on_gpu: int) -> int:
        return 2 if self.tiny else on_gpu if self.has_gpu else on_cpu

    def _time_command(
        self, command: list[Any], item_count: int, warmup_lines: int = 0
    ) -> Row:
        os.environ['MMSYNSSL_DATA'] = str(self.data_root)
        # The first steps on a GPU select kernels.
        warmup_lines = warmup_lines or (2 if self.has_gpu else 1)
        return time_steps(command, item_count, self.seconds, warmup_lines)

    def _make_work_dir_arguments(self) -> list[str]:
        return ['--work-dir', tempfile.mkdtemp(dir=self.temporary_directory)]

    def _build_train_command(
        self,
        config: Path,
        batch_size: int,
        *options: str,
        script: Path = _TRAIN_SCRIPT,
        log_interval: int = 0,
    ) -> list[Any]:
        log_interval = log_interval or self.log_interval
        return [
            *(sys.executable, script, config),
            *self._make_work_dir_arguments(),
            *('--no-validate', '--cfg-options'),
            f'train_dataloader.batch_size={batch_size}',
            f'train_dataloader.num_workers={self.worker_count}',
            f'default_hooks.logger.interval={log_interval}',
            f'log_processor.window_size={log_interval}',
            *options,
        ]

    def _build_loader_arguments(
        self, batch_size: int, worker_count: int
    ) -> list[Any]:
        return [
            *('--images', self.data_root / 'imagenet/train'),
            *('--batch-size', batch_size, '--workers', worker_count),
            *('--interval', self.log_interval),
        ]

    def _time_peer(self, command: list[Any], batch_size: int) -> Row:
        """Return the faster timing; on a CPU, workers may slow it down."""
        timings = []
        for worker_count in [self.worker_count] + [0] * (not self.has_gpu):
            arguments = self._build_loader_arguments(batch_size, worker_count)
            timing = self._time_command([*command, *arguments], 2 * batch_size)
            timings.append(timing | dict(workers=worker_count))
        return max(timings, key=lambda timing: timing['rate'])

    def _build_mmpretrain_command(self, job: str | int) -> list[Any]:
        script = BENCHMARK_DIRECTORY / 'peers/upstream_mmpretrain.py'
        return [sys.executable, script, job, *self._make_work_dir_arguments()]

    @property
    def _mmpretrain_settings(self) -> str:
        if self.has_gpu:
            return 'mmpretrain with AmpOptimWrapper and pinned memory'
        return 'mmpretrain in float32, as it has no mixed precision on CPUs'

    @functools.cache  # noqa: B019  (one instance serves the whole run)
    def _time_simclr(self, network: str, batch_size: int) -> Row:
        config = BENCHMARK_DIRECTORY / f'configs/simclr_{network}.py'
        command = self._build_train_command(config, batch_size)
        return self._time_command(command, 2 * batch_size)

    def _compare_simclr(
        self, network: str, peer_command: list[Any], settings: str
    ) -> Row:
        batch_size = self._select_batch_size(32, 256)
        ours = self._time_simclr(network, batch_size)
        peer = self._time_peer(peer_command, batch_size)
        settings += f'; {peer["workers"]} workers; {batch_size} images a step'
        return _build_row(ours, peer, 'views/s', settings)

    def measure_alexnet(self) -> Row:
        peer = self._build_mmpretrain_command('alexnet')
        return self._compare_simclr('alexnet', peer, self._mmpretrain_settings)

    def measure_resnet18(self) -> Row:
        peer = self._build_mmpretrain_command('resnet18')
        settings = self._mmpretrain_settings
        return self._compare_simclr('resnet18', peer, settings)

    def measure_lightly(self) -> Row:
        os.environ['LIGHTLY_DID_VERSION_CHECK'] = 'True'  # stay offline
        peer: list[Any] = [install_peer('lightly', share_packages=True)]
        peer.append(BENCHMARK_DIRECTORY / 'peers/lightly_simclr.py')
        settings = 'lightly, channels-last, in '
        if self.hardware['precision'] == 'bfloat16':
            peer.append('--bf16')
            settings += 'bfloat16'
        else:
            settings += 'float32, as bfloat16 would be emulated here'
        return self._compare_simclr('alexnet', peer, settings)

    @property
    def _paper_batch_size(self) -> int:
        return self._select_batch_size(16, 32)

    @functools.cache  # noqa: B019
    def _time_paper_step(self, script: Path, *options: str) -> Row:
        command = self._build_train_command(
            _PAPER_CONFIG,
            self._paper_batch_size,
            *_UNCACHED,
            *options,
            script=script,
            log_interval=50 if self.log_interval > 1 else 1,
        )
        return self._time_command(command, 2 * self._paper_batch_size)

    def _compare_paper_step(self, ours: Row, peer: Row, settings: str) -> Row:
        settings += f'; {self._paper_batch_size} pairs a step'
        return _build_row(ours, peer, 'views/s', settings)

    def measure_full_step(self) -> Row:
        command = [sys.executable, BENCHMARK_DIRECTORY / 'peers/plain_step.py']
        command += ['--batch-size', self._paper_batch_size]
        command += ['--interval', self.log_interval]
        return self._compare_paper_step(
            self._time_paper_step(_TRAIN_SCRIPT),
            self._time_command(command, 2 * self._paper_batch_size),
            'plain float32 PyTorch, loading nothing',
        )

    def measure_runner(self) -> Row:
        return self._compare_paper_step(
            self._time_paper_step(_TRAIN_SCRIPT),
            self._time_paper_step(BENCHMARK_DIRECTORY / 'bare_step.py'),
            'our bare step on a batch in memory',
        )

    def _require_gpu(self) -> None:
        if not self.has_gpu:
            raise UserError('it needs a GPU.')

    def measure_compiled_step(self) -> Row:
        self._require_gpu()
        return self._compare_paper_step(
            self._time_paper_step(
                _TRAIN_SCRIPT, 'compile=True', 'cuda_graph=True'
            ),
            self._time_paper_step(_TRAIN_SCRIPT, 'cuda_graph=False'),
            'our eager step',
        )

    def measure_cuda_graph(self) -> Row:
        self._require_gpu()
        batch_size = self._select_batch_size(16, 16)
        timings = []
        for is_graphed in True, False:
            command = self._build_train_command(
                _SMALL_CONFIG,
                batch_size,
                f'cuda_graph={is_graphed}',
                'train_dataloader.num_workers=None',
                'train_cfg.max_iters=1000000',
                'default_hooks.checkpoint.interval=1000000',
                log_interval=50,
            )
            # The first 250 steps decode the views into memory.
            timings.append(self._time_command(command, 2 * batch_size, 6))
        settings = f'the eager quick start; {batch_size} pairs a step'
        return _build_row(*timings, 'views/s', settings)

    def measure_probe(self) -> Row:
        batch_size = self._select_batch_size(256, 256)
        command = self._build_train_command(
            _PROBE_CONFIG, batch_size, 'model.head.rates=[1]'
        )
        arguments = self._build_loader_arguments(batch_size, self.worker_count)
        rates = [
            self._time_command(
                [*self._build_mmpretrain_command(layer), *arguments],
                batch_size,
            )['rate']
            for layer in range(1, 6)
        ]
        return _build_row(
            self._time_command(command, batch_size),
            dict(rate=1 / sum(1 / rate for rate in rates), layers=rates),
            'images/s',
            f'{self._mmpretrain_settings}; five runs, each ending at its '
            f'layer; {self.worker_count} workers; {batch_size} images a step; '
            '1,000 classes',
        )

    @functools.cache  # noqa: B019
    def _run_script(self, name: str, *arguments: Any) -> dict[str, Row]:
        """Return the rows that a script in this directory writes."""
        script = BENCHMARK_DIRECTORY / f'{name}.py'
        output_path = self.temporary_directory / f'{name}.json'
        command = sys.executable, script, *arguments, '--out', output_path
        subprocess.run(list(map(str, command)), check=True)
        return json.loads(output_path.read_text())

    @functools.cached_property
    def packed_root(self) -> Path:
        store = self.temporary_directory / 'packed'
        command = sys.executable, '-m', 'mmsynssl', 'pack'
        source = self.data_root / 'scenenet'
        subprocess.run([*command, source, store], check=True)
        return store

    def _compare_loading(self, name: str) -> Row:
        roots = self.packed_root, self.data_root / 'scenenet'
        batch_count = 1 if self.tiny else 20
        row = self._run_script('loading', *roots, '--batches', batch_count)
        settings = "SceneNet's JPEGs and PNGs through the same dataset"
        return row[name] | dict(unit='pairs/CPU-s', settings=settings)

    def measure_loading(self) -> Row:
        return self._compare_loading('loading')

    def measure_loading_finished(self) -> Row:
        return self._compare_loading('loading_finished')

    def measure_labels(self) -> Row:
        rows = self._run_script('labels', '--side', 64 if self.tiny else 224)
        settings = 'dense PixelNet in float32 on the CPU'
        return rows['labels'] | dict(unit='images/CPU-s', settings=settings)

    def measure_inferencer(self) -> Row:
        rows = self._run_script(
            'inferencer', '--repeats', 1 if self.tiny else 15
        )
        settings = 'the bare FCN for normals on the CPU; 8 images of 640 x 480'
        return rows['inferencer'] | dict(
            unit='images/CPU-s', settings=settings
        )

    def _compare_rendering(self, name: str) -> Row:
        python = self.blender_python or install_peer('bpy', False)
        options = '--blender-python', python, '--rooms', 1 if self.tiny else 5
        row = self._run_script('render', *options)[name]
        settings = f'Cycles with denoising, both at {row["psnr"]:.1f} dB'
        return row | dict(unit='views/CPU-s', settings=settings)

    def measure_render(self) -> Row:
        return self._compare_rendering('render')

    def measure_render_objects(self) -> Row:
        options = ('--scenes', 1, '--views', 2) if self.tiny else ()
        row = self._run_script('render_objects', *options)
        settings = "The same scenes with the renderer's settings for rooms"
        return row | dict(unit='views/CPU-s', settings=settings)

    def measure_render_glossy(self) -> Row:
        return self._compare_rendering('render_glossy')
