"""The generated reference is current and describes every argument."""

import inspect
import re

import docstring_parser
import modelindex

from mmsynssl.cli import COMMANDS
from tests.helpers.runs import ROOT
from tools import generate_reference as reference


def test_generated_pages_are_current():
    for name, expected in reference.generate_pages().items():
        actual = (reference.OUTPUT_DIRECTORY / name).read_text('utf-8')
        is_current = actual == expected  # pytest's diff of a page is slow
        assert is_current, f'docs/reference/{name} is outdated: run make docs'


def test_every_object_and_argument_has_a_description():
    missing = []
    for name, value in reference.collect_documented_objects().items():
        if not value.__doc__:
            missing.append(name)
        missing += [
            f'{name}({parameter.name})'
            for parameter, description in reference.describe_arguments(value)
            if not description and not parameter.kind.name.startswith('VAR_')
        ]
    assert missing == []


def test_docstrings_describe_only_existing_arguments():
    unknown = []
    for name, value in reference.collect_documented_objects().items():
        parameters = [p for p, _ in reference.describe_arguments(value)]
        if any(p.kind is inspect.Parameter.VAR_KEYWORD for p in parameters):
            continue
        unknown += [
            f'{name}({entry.arg_name})'
            for entry in docstring_parser.parse(value.__doc__).params
            if entry.args[0] == 'param'
            and entry.arg_name.lstrip('*') not in [p.name for p in parameters]
        ]
    assert unknown == []


def test_every_command_line_argument_has_help():
    missing = [
        f'{command} {action.dest}'
        for command in COMMANDS
        for action in reference.collect_command_actions(command)
        if not action.help
    ]
    assert missing == []


def test_missing_description_is_detected():
    def resize_image(image, size=8):
        """Resize an image.

        Args:
            size: Length of the shorter side,
                in pixels.
        """

    actual = reference.describe_arguments(resize_image)
    assert [(p.name, text.split()) for p, text in actual] == [
        ('image', []),
        ('size', ['Length', 'of', 'the', 'shorter', 'side,', 'in', 'pixels.']),
    ]


def test_metafile_results_are_in_model_zoo():
    page = (ROOT / 'docs/model_zoo.md').read_text('utf-8')
    figures = set(map(float, re.findall(r'\d+\.\d+', page)))
    values = {
        value
        for model in modelindex.load(str(ROOT / 'model-index.yml')).models
        for result in model.results or ()
        for value in result.metrics.values()
    }
    assert values
    assert values - figures == set()
