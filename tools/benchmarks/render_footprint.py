"""Measures the time and memory of a render worker, and the size of its views.

The scenes are rendered in this process. The peak memory is printed after each
quarter of the scenes, to show whether it grows.
"""

import argparse
import resource
import sys
import tempfile
import time

import numpy as np

from mmsynssl.store import ShardStore
from mmsynssl.synthesis.scene_generator import SceneGenerator
from mmsynssl.synthesis.settings import QUALITIES, RenderSettings


def get_peak_megabytes() -> float:
    """Return the peak resident memory of this process."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == 'darwin' else 1024) / 1e6


def main() -> None:
    """Render scenes into a temporary directory, and print the measurements."""
    defaults = RenderSettings()
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add('--scenes', type=int, default=8)
    add('--pairs', type=int, default=defaults.pairs)
    add('--size', type=int, nargs=2, default=defaults.size)
    add('--quality', choices=QUALITIES, default=defaults.quality)
    args = parser.parse_args()
    settings = RenderSettings(args.pairs, args.size, quality=args.quality)

    generator, sizes, peaks = SceneGenerator(settings), [], []
    start = time.process_time()
    with tempfile.TemporaryDirectory() as out:
        ShardStore.create(out, 'views', {})
        for index in range(args.scenes):
            sizes.append(
                generator.write_scene(out, index) / (2000 * args.pairs)
            )
            peaks.append(get_peak_megabytes())
    seconds = (time.process_time() - start) / args.scenes
    quarters = np.percentile(peaks, [25, 50, 75, 100], method='lower')
    print(f'{seconds:.2f} CPU-seconds a scene')
    print(
        f'{np.mean(sizes):.1f} kB a view; {max(sizes):.1f} in the worst scene'
    )
    print('Peak MB by quarter:', *quarters.round().astype(int))


if __name__ == '__main__':
    main()
