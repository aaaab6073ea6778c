import json
import sys
from pathlib import Path

import pytest
import torch

from mmsynssl.compat.checkpoints import read_checkpoint
from tests.helpers.runs import (
    PAPER_CONFIG,
    ROOT,
    SMALL_OPTIONS,
    format_cfg_options,
    run_command,
)

ABLATIONS = sorted((ROOT / 'configs/synssl/ablations').glob('*.py'))


@pytest.fixture(autouse=True)
def set_data_root(pretraining_data, monkeypatch):
    monkeypatch.setenv('MMSYNSSL_DATA', str(pretraining_data))


def train_on_ranks(rank_count, output_directory, **configs):
    """Train each (config, options) in a subdirectory of its name."""
    launcher = []
    if rank_count > 1:
        launcher += '-m', 'torch.distributed.run', '--standalone'
        launcher += '--local-addr', '127.0.0.1', '--nproc-per-node', rank_count
    configs = {
        name: (str(path), SMALL_OPTIONS | options)
        for name, (path, options) in configs.items()
    }
    script = Path(__file__).with_name('ranks.py')
    run_command(
        sys.executable,
        *launcher,
        script,
        output_directory,
        json.dumps(configs),
    )


def read_gradients(work_dir):
    """After one update, SGD's momentum is the gradient."""
    checkpoint = read_checkpoint(work_dir)
    return [
        state['momentum_buffer']
        for network in (checkpoint, checkpoint['domain_discriminator'])
        for state in network['optimizer']['state'].values()
    ]


def compute_relative_error(actual, expected):
    actual, expected = (
        torch.cat([tensor.flatten() for tensor in tensors])
        for tensors in (actual, expected)
    )
    return float((actual - expected).norm() / expected.norm())


@pytest.mark.parametrize(
    'backend',
    [
        'gloo',
        pytest.param('gloo', marks=pytest.mark.gpu, id='gloo-on-gpu'),
        pytest.param('nccl', marks=pytest.mark.gpu(count=2)),
    ],
)
def test_one_rank_and_two_make_the_same_update(tmp_path, backend):
    options = {
        'train_dataloader.batch_size': None,
        'train_dataloader.global_batch_size': 8,
        'train_cfg.max_iters': 1,
        'train_cfg.val_begin': 9,
        'env_cfg.dist_cfg.backend': backend,
        'env_cfg.fast_convolutions': False,
        'optim_wrapper.dtype': 'float32',
        'optim_wrapper.optimizer.weight_decay': 0,
        'default_hooks.adaptation.optimizer.weight_decay': 0,
    }
    configs = dict(
        whole=(PAPER_CONFIG, options),
        accumulated=(
            PAPER_CONFIG,
            options | {'optim_wrapper.accumulative_counts': 2},
        ),
    )
    one, two = tmp_path / '1', tmp_path / '2'
    train_on_ranks(1, one, **configs)
    train_on_ranks(
        2,
        two,
        **configs,
        local=(PAPER_CONFIG, options | {'sync_bn': None}),
        bfloat16=(PAPER_CONFIG, options | {'optim_wrapper.dtype': 'bfloat16'}),
    )
    for name in configs:
        actual, expected = (read_gradients(x / name) for x in (two, one))
        assert len(expected) > 50
        assert compute_relative_error(actual, expected) < 0.01
        assert compute_relative_error(actual[-6:], expected[-6:]) < 0.01
        torch.testing.assert_close(
            *(read_checkpoint(x / name)['state_dict'] for x in (two, one)),
            atol=1e-3,
            rtol=1e-3,
        )
    expected = read_gradients(one / 'whole')
    assert (
        compute_relative_error(read_gradients(two / 'local'), expected) > 0.8
    )
    error = compute_relative_error(read_gradients(two / 'bfloat16'), expected)
    assert error < 0.6


@pytest.mark.extended
def test_every_ablation_trains_on_two_ranks_in_mixed_precision(tmp_path):
    options = {'optim_wrapper.dtype': 'bfloat16', 'train_cfg.val_begin': 9}
    configs = {path.stem: (path, options) for path in ABLATIONS}
    train_on_ranks(2, tmp_path, **configs)
    built = {}
    for file in ABLATIONS:
        checkpoint = read_checkpoint(tmp_path / file.stem)
        modules = {name.partition('.')[0] for name in checkpoint['state_dict']}
        built[file.stem] = (
            'physical_heads' in modules,
            'contrastive_head' in modules,
            'domain_discriminator' in checkpoint,
        )
    everything = True, True, True
    assert built == dict(
        physical_only=(True, False, False),
        contrastive_only=(False, True, False),
        lambda_0p0=(False, True, True),
        lambda_0p3=everything,
        lambda_0p5=everything,
        lambda_0p7=everything,
        lambda_1p0=(True, False, True),
        random_frames=everything,
        no_adaptation=(True, True, False),
    )


@pytest.mark.extended
def test_shell_tools_give_the_same_scores_on_one_rank_and_two(tmp_path):
    work_dir = tmp_path / 'a run'
    options = ['--work-dir', work_dir, *format_cfg_options(SMALL_OPTIONS)]
    run_command('dist_train.sh', PAPER_CONFIG, 2, *options)
    run_command(
        'dist_test.sh',
        PAPER_CONFIG,
        work_dir,
        2,
        '--out',
        tmp_path / '2.json',
        *options,
    )
    run_command(
        'test.py',
        PAPER_CONFIG,
        work_dir,
        '--out',
        tmp_path / '1.json',
        *options,
    )
    # There are three validation pairs, so the second rank's part is padded.
    one, two = (json.loads((tmp_path / f'{n}.json').read_text()) for n in '12')
    assert one == pytest.approx(two, rel=1e-3)
    assert torch.load(work_dir / 'iter_2.pth')['meta']['iter'] == 2


@pytest.mark.extended
def test_slurm_tool_trains_with_slurm_variables(tmp_path):
    srun = tmp_path / 'bin' / 'srun'
    srun.parent.mkdir()
    srun.write_text(
        '#!/usr/bin/env bash\n'
        'while [[ $1 == --* ]]; do echo "$1"; shift; done\n'
        'export SLURM_PROCID=0 SLURM_NTASKS=1 SLURM_LOCALID=0\n'
        'export SLURM_NODELIST=localhost MASTER_ADDR=127.0.0.1\n'
        'MASTER_PORT=$PORT exec "$@"\n'
    )
    srun.chmod(0o755)
    path = f'{srun.parent}:{Path(sys.executable).parent}:/usr/bin:/bin'
    command = 'slurm_train.sh', 'part', 'job', PAPER_CONFIG, tmp_path / 'run'
    result = run_command(
        *command,
        *format_cfg_options(SMALL_OPTIONS),
        PATH=path,
        GPUS='4',
        SRUN_ARGS='--qos=low',
        PYTHONPATH='',  # one run without the tests' sitecustomize
    )
    assert {'--partition=part', '--ntasks=4', '--qos=low'} <= set(
        result.stdout.split()
    )
    assert read_checkpoint(tmp_path / 'run')['meta']['iter'] == 2


@pytest.mark.parametrize('tool', sorted((ROOT / 'tools').glob('[ds]*.sh')))
def test_missing_argument_prints_usage(tool):
    result = run_command(tool.name, 'one', check=False)
    assert result.returncode == 2 and 'usage:' in result.stderr
