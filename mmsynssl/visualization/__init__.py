"""Contact sheets, charts, tables and the HTML report."""

from mmsynssl.visualization.images import (
    colorize_map,
    draw_contact_sheet,
    save_image,
)
from mmsynssl.visualization.report import Run, write_report
from mmsynssl.visualization.tables import Table, format_mean_std, read_tables

__all__ = [
    'Run',
    'Table',
    'colorize_map',
    'draw_contact_sheet',
    'read_tables',
    'save_image',
    'format_mean_std',
    'write_report',
]
