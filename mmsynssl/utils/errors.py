"""The error that commands print without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """An error in the user's input. The message names its cause and fix."""


def format_suggestion(
    name: str, known_names: Iterable[str], cutoff: float = 0.6
) -> str:
    """Suggest the known name that is most similar to a misspelled one.

    Args:
        name: The unknown name. Letter case is ignored.
        known_names: The valid names.
        cutoff: The minimum similarity, from 0 to 1.

    Returns:
        ``" Did you mean '...'?"``, or an empty string if no name is similar.
    """
    by_lower_case = {str(known).lower(): known for known in known_names}
    matches = difflib.get_close_matches(name.lower(), by_lower_case, 1, cutoff)
    return f' Did you mean {by_lower_case[matches[0]]!r}?' if matches else ''
