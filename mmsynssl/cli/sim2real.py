"""The command ``mmsynssl sim2real``."""

import argparse
from pathlib import Path

from mmsynssl.cli.options import add_runner_options, get_runner_overrides


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of this subcommand to ``parser``."""
    parser.add_argument(
        'meshes',
        metavar='MESHES',
        help='a directory with a directory of meshes for each class',
    )
    parser.add_argument(
        '--images', metavar='DIR', help='unlabeled real images to adapt to'
    )
    parser.add_argument(
        '--annotations',
        metavar='FILE',
        help='a COCO file of real images, which score each stage and are '
        'never trained on',
    )
    parser.add_argument(
        '--annotated-images',
        metavar='DIR',
        help='the images of that file; by default they are searched beside '
        'it and in --images',
    )
    parser.add_argument(
        '--config',
        default='mmsynssl::sim2real/rtmdet_2h.py',
        help='the recipe (default %(default)s)',
    )
    add_runner_options(parser)


def run(args: argparse.Namespace) -> None:
    """Run the subcommand with the parsed ``args``."""
    from mmsynssl.apis import load_config
    from mmsynssl.config.loading import apply_overrides
    from mmsynssl.engine.distributed import print_on_main_process
    from mmsynssl.utils import UserError
    from mmsynssl.workflows.results import REPORT_FILE
    from mmsynssl.workflows.sim2real.workflow import run_sim2real

    if args.annotated_images and not args.annotations:
        raise UserError('--annotated-images needs --annotations. Add it.')
    config = load_config(args.config)
    options = get_runner_overrides(args, config)
    if args.amp:
        options['optim_wrapper.type'] = 'AmpOptimWrapper'
    apply_overrides(config, options)
    apply_overrides(config, args.cfg_options)
    run_sim2real(
        config,
        args.meshes,
        args.images,
        args.annotations,
        args.annotated_images,
    )
    print_on_main_process(
        f'Open {Path(config.work_dir, REPORT_FILE)}. To detect objects:\n'
        f'  mmsynssl predict {config.work_dir} IMAGES --out detections'
    )
