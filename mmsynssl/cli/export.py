"""``mmsynssl export``."""

import argparse

from mmsynssl.cli.options import add_checkpoint


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoint(parser)
    parser.add_argument(
        '--to',
        required=True,
        choices=['openmmlab', 'torchvision', 'timm', 'onnx', 'compact'],
        help='the library that will load it, or compact for a small '
        "checkpoint of a task's whole model",
    )
    parser.add_argument(
        '--scope',
        choices=['model', 'backbone'],
        help='for onnx: the whole model with its preprocessing (default for '
        "a task's checkpoint) or its backbone (default for a pre-training's)",
    )
    parser.add_argument(
        '--out',
        required=True,
        metavar='F',
        help='the weights; <stem>_<library>.py next to them loads them',
    )


def run(args: argparse.Namespace) -> None:
    from mmsynssl.export.exporter import export_checkpoint

    result = export_checkpoint(args.checkpoint, args.to, args.out, args.scope)
    outputs = ', '.join(result.output_names) or 'features'
    print(
        f'Wrote {result.weights_path}; its outputs ({outputs}) agree to '
        f'{result.error:.1e}.'
    )
    if result.loader_path is not None:
        print(f'Load it with {result.loader_path}.')
    for path in result.deleted_paths:
        print(f'Deleted {path}, the loader of the replaced weights.')
    print(f'Its input is {result.preprocessing}.')
