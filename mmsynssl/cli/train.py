"""``mmsynssl train`` and ``tools/train.py``, with mmpretrain's arguments."""

import argparse

from mmsynssl.cli.options import add_runner_options, get_runner_overrides


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('config', help='a file, or mmsynssl::<path>')
    parser.add_argument(
        '--resume',
        nargs='?',
        const='auto',
        metavar='CKPT',
        help="continue from CKPT, or from the work directory's latest",
    )
    parser.add_argument(
        '--no-validate', action='store_true', help='do not validate'
    )
    parser.add_argument(
        '--auto-scale-lr',
        action='store_true',
        help='scale the learning rate with the global batch size',
    )
    parser.add_argument(
        '--no-persistent-workers',
        action='store_true',
        help='stop validation workers between validations',
    )
    add_runner_options(parser)


def run(args: argparse.Namespace) -> None:
    from mmsynssl.apis import load_config, train
    from mmsynssl.config.loading import apply_overrides
    from mmsynssl.utils import UserError

    config = load_config(args.config)
    options = get_runner_overrides(args, config)
    if args.amp:
        options['optim_wrapper.type'] = 'AmpOptimWrapper'
    if args.auto_scale_lr:
        if not config.get('auto_scale_lr'):
            raise UserError(
                f'--auto-scale-lr needs auto_scale_lr.base_batch_size, which '
                f'{args.config} does not set.'
            )
        options['auto_scale_lr.enable'] = True
    if args.resume:
        source = None if args.resume == 'auto' else args.resume
        options.update(resume=True, load_from=source)
    apply_overrides(config, options)
    apply_overrides(config, args.cfg_options)
    if args.no_validate:
        config.val_cfg = config.val_dataloader = config.val_evaluator = None
    train(config)
