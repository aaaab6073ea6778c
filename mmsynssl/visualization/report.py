"""One self-contained HTML page that compares runs."""

import base64
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import jinja2
from PIL import Image

from mmsynssl.utils import atomic_write
from mmsynssl.utils.files import PathLike
from mmsynssl.visualization.charts import Curve, get_run_color, plot_curves
from mmsynssl.visualization.tables import Table, format_mean_std

# Larger images are photographs rather than charts, and are embedded as JPEG.
_MAX_PNG_PIXELS = 480 * 320


@dataclass
class Run:
    """The entry of one recipe in a report, with one or more seeds.

    Args:
        name: The label in tables and legends.
        facts: Text for the table of runs, by row title.
        settings: Config values by dotted key. Only differences are shown.
        notes: Warnings for the top of the page.
        scores: A value for each seed, by metric name.
        curves: A curve for each seed, by scalar name.
        tables: Tables to show unchanged.
        images: Images by caption. Those of one caption are shown together.
    """

    name: str
    facts: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    scores: dict[str, list[float]] = field(default_factory=dict)
    curves: dict[str, list[Curve]] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)
    images: dict[str, Image.Image] = field(default_factory=dict)


def _encode_data_url(image: Image.Image) -> str:
    is_small = image.width * image.height <= _MAX_PNG_PIXELS
    image_format, buffer = 'png' if is_small else 'jpeg', io.BytesIO()
    image.save(buffer, image_format, quality=90)
    encoded = base64.b64encode(buffer.getvalue()).decode()
    return f'data:image/{image_format};base64,{encoded}'


def _build_comparison(
    title: str,
    columns: Sequence[tuple[str, Mapping[str, str]]],
    note: str = '',
    only_differences: bool = False,
) -> list[Table]:
    """Return one table with a column for each nonempty run, or no table."""
    columns = [(name, cells) for name, cells in columns if cells]
    keys = dict.fromkeys(key for _, cells in columns for key in cells)
    rows = [[key, *(c.get(key, '') for _, c in columns)] for key in keys]
    rows = [r for r in rows if not only_differences or len(set(r[1:])) > 1]
    names = ['', *(name for name, _ in columns)]
    return [Table(title, names, rows, note)] if rows else []


def _build_tables(runs: Sequence[Run]) -> list[Table]:
    scores = [
        (run.name, {key: format_mean_std(x) for key, x in run.scores.items()})
        for run in runs
    ]
    has_seeds = any(len(x) > 1 for run in runs for x in run.scores.values())
    note = 'Mean ± standard deviation over seeds.' if has_seeds else ''
    settings = [(run.name, run.settings) for run in runs]
    return [
        *(table for run in runs for table in run.tables),
        *_build_comparison('Scores', scores, note),
        *_build_comparison('Settings that differ', settings, '', True),
        *_build_comparison('Runs', [(run.name, run.facts) for run in runs]),
    ]


def write_report(path: PathLike, runs: Sequence[Run]) -> None:
    """Write a self-contained HTML page, with all text from runs escaped.

    Args:
        path: The file to write.
        runs: The entries to compare.
    """
    curves: dict[str, dict[int, list[Curve]]] = defaultdict(dict)
    # A note or image of several runs is shown once, with all their names.
    notes: dict[str, list[str]] = defaultdict(list)
    galleries: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for index, run in enumerate(runs):
        for name, seeds in run.curves.items():
            curves[name][index] = seeds
        for note in run.notes:
            notes[note].append(run.name)
        for caption, image in run.images.items():
            galleries[caption].setdefault(_encode_data_url(image), []).append(
                run.name
            )
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, '.'),
        autoescape=True,
        trim_blocks=True,
    )
    page = environment.get_template('report.html').render(
        runs=runs,
        notes=notes,
        tables=_build_tables(runs),
        charts={
            name: _encode_data_url(plot_curves(c))
            for name, c in curves.items()
        },
        galleries=galleries,
        get_run_color=get_run_color,
    )
    with atomic_write(path) as temporary_path:
        # File names need not be valid Unicode.
        temporary_path.write_text(page, 'utf-8', errors='replace')
