"""``DomainDiscriminator`` on a detector, on one rank and on two."""

import json
import sys
from pathlib import Path

import pytest
from torch.testing import assert_close

from mmsynssl.apis import train
from mmsynssl.compat.checkpoints import read_checkpoint
from tests.helpers import detectors
from tests.helpers.runs import run_command


@pytest.mark.extended
def test_two_ranks_match_one(tmp_path):
    root = detectors.write_dataset(tmp_path)
    options = {
        'work_dir': str(tmp_path / 'one'),
        'optim_wrapper.optimizer': dict(_delete_=True, type='SGD', lr=0.01),
        'optim_wrapper.paramwise_cfg': dict(
            _delete_=True, bypass_duplicate=True
        ),
        # Equal sizes give each rank the same number of unpadded cells.
        'train_dataloader.dataset.pipeline.3.crop_size': (40, 40),
        'train_dataloader.global_batch_size': 4,
    }
    config = detectors.load_detector_config(root, options=options)
    detectors.add_discriminator(config, root, layer=0, loss_weight=1.0)
    config.dump(tmp_path / 'config.py')
    train(config)
    run_command(
        *(sys.executable, '-m', 'torch.distributed.run', '--standalone'),
        *('--local-addr', '127.0.0.1', '--nproc-per-node', 2),
        Path(__file__).with_name('ranks.py'),
        tmp_path,
        json.dumps(dict(two=(str(tmp_path / 'config.py'), {}))),
    )
    expected, actual = (
        [x['state_dict'], x['domain_discriminator']['optimizer']['state']]
        for x in map(read_checkpoint, (tmp_path / 'one', tmp_path / 'two'))
    )
    assert_close(actual, expected, rtol=1e-2, atol=1e-4)
