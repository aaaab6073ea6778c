"""Our training step alone, on one preprocessed batch in memory.

It takes the arguments of tools/train.py. The model, the discriminator and
their optimizers are those of training. Data loading, preprocessing, schedules,
logging and all other hooks are left out.
"""

import itertools
import sys

from mmsynssl.cli import main
from mmsynssl.engine.cuda_graph import build_train_step
from mmsynssl.engine.loops import IterBasedTrainLoop


def run_bare_steps(loop: IterBasedTrainLoop) -> None:
    """Replace the training loop."""
    runner = loop.runner
    runner.call_hook('before_train')
    train_step = build_train_step(runner)
    (batch,) = loop.resumable_loader.iterate_batches(0, 1)
    batch = runner.model.train().data_preprocessor(batch, True)
    (discriminator,) = train_step.hooks
    real_images = discriminator.load_inputs()
    discriminator.real_batches.close()
    discriminator.load_inputs = lambda: real_images
    for step in itertools.count(1):
        outputs = train_step(batch)
        if step % runner.cfg.default_hooks.logger.interval == 0:
            print(f'step {step} loss {outputs["loss"].item():.3f}', flush=True)


if __name__ == '__main__':
    IterBasedTrainLoop.run = run_bare_steps
    main(['train', *sys.argv[1:]])
