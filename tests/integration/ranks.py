"""Train several configs in one launch: ranks.py OUT CONFIGS.

CONFIGS is JSON that maps each run's name to a config file and its overrides.
"""

import json
import os
import sys
from pathlib import Path

import torch

from mmsynssl.apis import load_config, train

if __name__ == '__main__':
    output_directory, configs = sys.argv[1:]
    torch.backends.cudnn.allow_tf32 = False
    if torch.cuda.device_count() == 1:  # the ranks share it, through gloo
        os.environ['LOCAL_RANK'] = '0'
    for name, (path, options) in json.loads(configs).items():
        config = load_config(path, options)
        config.work_dir = str(Path(output_directory, name))
        config.launcher = 'pytorch' if 'RANK' in os.environ else 'none'
        train(config)
