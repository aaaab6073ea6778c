"""``mmsynssl predict``."""

import argparse

from mmsynssl.cli.options import add_checkpoint


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the subcommand's arguments to ``parser``."""
    add_checkpoint(parser)
    parser.add_argument(
        'images',
        metavar='IMAGES',
        nargs='+',
        help='image files, video files, or directories of images',
    )
    parser.add_argument(
        '--out',
        metavar='DIR',
        required=True,
        help='receives maps, masks or boxes, and <stem>.prediction.png',
    )
    parser.add_argument(
        '--point-cloud',
        action='store_true',
        help='also write <stem>.ply from the predicted depth',
    )
    parser.add_argument(
        '--fov',
        metavar='DEGREES',
        type=float,
        help="the camera's horizontal field of view, for geometry models "
        "and --point-cloud (default: from the image's EXIF data, or else 60 "
        'along its longer edge)',
    )


def run(args: argparse.Namespace) -> None:
    """Write the predictions for the files in ``args``."""
    from mmsynssl.apis import predict_files
    from mmsynssl.utils.memory import disable_heap_trimming

    disable_heap_trimming()
    count = predict_files(
        args.checkpoint, args.images, args.out, args.point_cloud, args.fov
    )
    print(f'Wrote predictions for {count} file(s) to {args.out}')
