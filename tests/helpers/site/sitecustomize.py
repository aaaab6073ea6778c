"""Start-up savings for the tests' process and for every process it starts."""

import gc

from wrapt import register_post_import_hook


def skip_config_formatting(module):
    """yapf takes longer over a config than a test's training steps do."""
    module.FormatCode = lambda text, **_: (text, False)


# Importing OpenMMLab allocates a million objects, almost none of them garbage.
gc.set_threshold(50_000)
register_post_import_hook(skip_config_formatting, 'mmengine.config.config')
