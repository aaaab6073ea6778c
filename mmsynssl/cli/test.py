"""``mmsynssl test`` and ``tools/test.py``, with mmpretrain's arguments."""

import argparse
from typing import Any

from mmsynssl.cli.options import (
    add_checkpoint,
    add_runner_options,
    get_runner_overrides,
    parse_positive_int,
)
from mmsynssl.utils import UserError, atomic_write


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the subcommand's arguments to ``parser``."""
    parser.add_argument('config', help='a file, or mmsynssl::<path>')
    add_checkpoint(parser)
    parser.add_argument('--out', help='a .json, .yaml or .pkl file to write')
    parser.add_argument(
        '--out-item',
        choices=['metrics', 'pred'],
        help='what --out holds; default: predictions in .pkl, else metrics',
    )
    parser.add_argument(
        '--show-dir', help='draw predictions into this directory'
    )
    parser.add_argument(
        '--show', action='store_true', help='draw predictions in a window'
    )
    parser.add_argument(
        '--interval',
        type=parse_positive_int,
        default=1,
        help='draw every n-th sample',
    )
    parser.add_argument(
        '--wait-time', type=float, default=2, help='seconds for each window'
    )
    parser.add_argument(
        '--tta',
        action='store_true',
        help="use the config's tta_model and tta_pipeline",
    )
    add_runner_options(parser)


def _add_visualization_hook(config: Any, args: argparse.Namespace) -> None:
    """Register a hook that draws the predictions of ``config``'s model."""
    from mmsynssl.models.model_config import is_multi_task_config

    hooks = config.setdefault('default_hooks', {})
    if hooks.get('visualization'):
        library_hook = hooks.pop('visualization')
        hook_config = dict(type='mmsynssl.DrawingHook', hook=library_hook)
    elif is_multi_task_config(config):
        hook_config = dict(type='mmsynssl.PredictionHook')
    else:
        raise UserError(
            f"To draw predictions, give {args.config} its library's hook as "
            'default_hooks.visualization, and its visualizer.'
        )
    config.default_hooks.predictions = dict(
        **hook_config,
        out_dir=args.show_dir,
        interval=args.interval,
        wait_time=args.wait_time if args.show else None,
    )


def run(args: argparse.Namespace) -> None:
    """Evaluate the checkpoint in ``args``."""
    import mmengine

    from mmsynssl.apis import load_config, test
    from mmsynssl.config.loading import apply_overrides

    is_pickle = (args.out or '').endswith(('.pkl', '.pickle'))
    item = args.out_item or ('pred' if is_pickle else 'metrics')
    if (args.out or args.out_item) and not is_pickle:
        is_text = (args.out or '').endswith(('.json', '.yaml', '.yml'))
        if item == 'pred' or not is_text:
            raise UserError(
                '--out takes a .pkl file, or for metrics also .json or .yaml.'
            )

    config = load_config(args.config)
    options = get_runner_overrides(args, config)
    if args.amp:
        options['test_cfg.fp16'] = True
    apply_overrides(config, options)
    apply_overrides(config, args.cfg_options)
    if args.show or args.show_dir:
        _add_visualization_hook(config, args)
    if args.tta:
        if not {'tta_model', 'tta_pipeline'} <= config.keys():
            raise UserError(
                f'--tta needs tta_model and tta_pipeline in {args.config}.'
            )
        config.model = {**config.tta_model, 'module': config.model}
        config.test_dataloader.dataset.pipeline = config.tta_pipeline

    metrics = test(
        config, args.checkpoint, args.out if item == 'pred' else None
    )
    if args.out and item == 'metrics' and mmengine.dist.is_main_process():
        with atomic_write(args.out) as path:
            mmengine.dump(metrics, str(path))
