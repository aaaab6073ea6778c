"""Parsing the manual's code blocks, and shrinking the configs they run."""

import re
import shlex
from string import Template

from tests.helpers.runs import ROOT

# These pages come first, because later pages use their outputs.
_FIRST_PAGES = [
    ROOT / 'README.md',
    ROOT / 'docs/user_guides/studies.md',
    ROOT / 'docs/user_guides/rendering.md',
]
PAGES = list(dict.fromkeys(_FIRST_PAGES + sorted(ROOT.glob('docs/**/*.md'))))
_SMALL_VALUES = dict(
    max_iters=2,
    max_epochs=1,
    batch_size=2,
    global_batch_size=2,
    base_batch_size=2,
    num_workers=0,
    persistent_workers=False,
    pretrained=None,
    scenes=3,
    pairs=2,
)
_MAX_IMAGE_SIZE = 96
_CODE_BLOCK = re.compile(r'^```(\w*)\n(.*?)^```', re.M | re.S)


def read_code_blocks(page):
    """Return the language and text of each fenced block of a page."""
    return _CODE_BLOCK.findall(page.read_text())


def read_prose(page):
    """Return the text of a page without its fenced blocks."""
    return _CODE_BLOCK.sub('', page.read_text())


def parse_commands(block):
    """Yield the argv of each line, with the block's variables substituted."""
    variables = {}
    for line in block.replace('\\\n', ' ').splitlines():
        line = Template(line).safe_substitute(variables)
        argv = shlex.split(line, comments=True)
        while argv and (match := re.fullmatch(r'([A-Z_]+)=(.*)', argv[0])):
            variables[match[1]] = match[2]
            argv.pop(0)
        if argv:
            yield argv


def get_cli_arguments(argv):
    """Return the arguments that ``mmsynssl`` gets on one rank, or ``None``."""
    if '--wrap' in argv:
        return get_cli_arguments(shlex.split(argv[argv.index('--wrap') + 1]))
    if argv[:2] == ['make', 'quickstart']:
        return ['quickstart']
    if 'mmsynssl' in argv:
        return argv[argv.index('mmsynssl') + 1 :]
    tool, *arguments = argv[1:] if argv[0] == 'python' else argv
    if match := re.fullmatch(r'tools/(dist_)?(train|test)\.(py|sh)', tool):
        if match[1]:  # remove the GPU count
            arguments.pop(1 if match[2] == 'train' else 2)
        return [match[2], *arguments]
    return None


def shrink_config(config):
    """Reduce a config, suite or study to a few small iterations, in place."""
    if 'rows' in config:
        config.seeds = [0]
        config.rows = dict(list(config.rows.items())[:3])
        config.get('options', {}).pop('train_cfg.max_iters', None)
    elif 'model' not in config:  # a suite
        for name in [key for key in config if key[0] != '_'][1:]:
            config.pop(name)
    else:
        _shrink_values(config._cfg_dict)
    return config


def _shrink_values(value):
    if isinstance(value, list):
        for item in value:
            _shrink_values(item)
    for key, item in value.items() if isinstance(value, dict) else ():
        if key in _SMALL_VALUES and not isinstance(item, dict):
            value[key] = _SMALL_VALUES[key]
        elif key in ('scale', 'crop_size', 'size') and type(item) is tuple:
            value[key] = tuple(min(size, _MAX_IMAGE_SIZE) for size in item)
        else:
            _shrink_values(item)
