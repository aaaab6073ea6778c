"""Fixes for the formatted text of a config.

MMEngine formats the whole config with yapf, in about a second, each time that
it logs or saves it: four times in a short run, and once in each checkpoint.
It also reports a SIGTERM or Ctrl+C during that second as a ``SyntaxError``.
"""

from typing import Any


def cache_formatting(module: Any) -> None:
    """Make ``Config.pretty_text`` reuse its result while the text is equal."""
    format_code = module.FormatCode
    results: dict[str, Any] = {}

    def format_once(text: str, **options: Any) -> Any:
        if text not in results:
            results.clear()
            results[text] = format_code(text, **options)
        return results[text]

    module.FormatCode = format_once


def propagate_interruptions(module: Any) -> None:
    """Make ``Config.pretty_text`` raise an interruption unchanged."""
    get_upstream_text = module.Config.pretty_text.fget

    def get_text(config: Any) -> str:
        try:
            return get_upstream_text(config)
        except SyntaxError as error:
            if isinstance(error.__context__, KeyboardInterrupt | SystemExit):
                raise error.__context__ from None
            raise

    module.Config.pretty_text = property(get_text)
