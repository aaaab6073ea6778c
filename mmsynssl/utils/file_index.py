"""Recursive file listing, with a report of skipped files and a disk cache.

Adding, removing or renaming a file updates the ctime of its directory, which
copying tools cannot reset. A cached listing is therefore valid while the
ctimes of all its directories are unchanged.
"""

import functools
import json
import os
import sys
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mmsynssl.utils.errors import UserError
from mmsynssl.utils.files import (
    PathLike,
    atomic_write,
    get_cache_path,
    is_ignored_file,
    make_directory,
)

BROKEN_LINK = 'symbolic link whose target does not exist'
DUPLICATE_LINK = 'directory that is also reachable by another path'
GENERATED_OUTPUT = 'output of mmsynssl'

# NUL-terminated names of the generated images in the manifest's directory.
_OUTPUT_MANIFEST = '.mmsynssl_outputs'
_PREDICTION_SUFFIX = '.prediction.png'
_MMENGINE_OUTPUT_DIRECTORY = 'vis_data'
# Scanning fewer files takes under a tenth of the start-up time of training.
_MIN_CACHED_FILE_COUNT = 500_000
# A younger directory could change again within one tick of its clock.
_MIN_DIRECTORY_AGE_SECONDS = 3


@dataclass
class FileListing:
    """The result of ``scan_directory``. Paths are relative to its root.

    Attributes:
        files: Sorted paths of the matching files.
        skipped: Paths that were passed over, keyed by the reason.
    """

    files: list[str] = field(default_factory=list)
    skipped: dict[str, list[str]] = field(default_factory=dict)

    def add_skipped(self, reason: str, path: str) -> None:
        """Record that ``path`` was passed over for ``reason``."""
        self.skipped.setdefault(reason, []).append(path)

    def format_skipped(self) -> str:
        """Return the count and the first paths of each reason, one a line."""
        return '\n'.join(
            f'  {len(paths):,} x {reason}: {format_examples(sorted(paths))}'
            for reason, paths in sorted(self.skipped.items())
        )


def format_examples(names: Sequence[str], max_count: int = 5) -> str:
    """Join the first ``max_count`` names, with an ellipsis if more exist."""
    return ', '.join([*names[:max_count], *['...'] * (len(names) > max_count)])


def record_output_file(path: PathLike) -> None:
    """Exclude a generated image from all later listings of input images.

    The name is appended to a hidden manifest in the file's directory, so the
    user's own images in that directory are still listed. Call this before
    writing the file.

    Args:
        path: The image that is about to be written.

    Raises:
        UserError: If the directory is not writable.
    """
    path = Path(path)
    manifest_path = make_directory(path.parent) / _OUTPUT_MANIFEST
    try:
        with open(manifest_path, 'ab', buffering=0) as manifest:
            manifest.write(os.fsencode(path.name) + b'\0')
    except OSError as error:
        raise UserError(f'Cannot write {path}: {error.strerror}.') from error


def _read_output_names(directory: str) -> set[str]:
    try:
        content = Path(directory, _OUTPUT_MANIFEST).read_bytes()
    except FileNotFoundError:
        return set()
    return set(os.fsdecode(content).split('\0'))


class _DirectoryScanner:
    """One depth-first traversal. See ``scan_directory`` for the arguments."""

    def __init__(
        self,
        suffixes: Collection[str] | None,
        unsupported: Mapping[str, str],
        exclude_outputs: bool,
    ) -> None:
        self.suffixes = None if suffixes is None else frozenset(suffixes)
        self.unsupported = unsupported
        self.exclude_outputs = exclude_outputs
        self.cache_root = os.path.realpath(get_cache_path('', '').parent)
        self.listing = FileListing()
        # Every path whose modification could change the listing.
        self.watched_paths: list[str] = []
        self.visited_directories: set[str] = set()

    def scan(self, directory: str, prefix: str = '') -> None:
        """List ``directory``, prepending ``prefix`` to each name."""
        self.watched_paths.append(directory)
        real_path = os.path.realpath(directory)
        if real_path in self.visited_directories:
            self.listing.add_skipped(DUPLICATE_LINK, prefix)
            return
        self.visited_directories.add(real_path)
        is_output = real_path == self.cache_root or (
            os.path.basename(directory) == _MMENGINE_OUTPUT_DIRECTORY
        )
        if prefix and self.exclude_outputs and is_output:
            self.listing.add_skipped(GENERATED_OUTPUT, prefix)
            return
        try:
            subdirectories = self._scan_entries(directory, prefix)
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            raise UserError(
                f'Cannot list {error.filename}: {error.strerror}. Make it '
                'readable, or move it out of the dataset.'
            ) from error
        for name in sorted(subdirectories):
            self.scan(os.path.join(directory, name), f'{prefix}{name}/')

    def _scan_entries(self, directory: str, prefix: str) -> list[str]:
        """Record the files of one directory and return its subdirectories."""
        with os.scandir(directory) as iterator:
            entries = [e for e in iterator if not is_ignored_file(e.name)]
        exclude = self.exclude_outputs
        output_names = _read_output_names(directory) if exclude else set()
        subdirectories = []
        for entry in entries:
            name = entry.name
            suffix = name[name.rfind('.') :].lower()
            is_match = self.suffixes is None or suffix in self.suffixes
            if entry.is_symlink() and not (is_match and '.' in name):
                # The target may be on a disk that is mounted later.
                self.watched_paths.append(entry.path)
                if not os.path.exists(entry.path):
                    self.listing.add_skipped(BROKEN_LINK, prefix + name)
                    continue
            if entry.is_dir():
                subdirectories.append(name)
            elif suffix in self.unsupported:
                self.listing.add_skipped(
                    self.unsupported[suffix], prefix + name
                )
            elif not is_match:
                continue
            elif exclude and (
                name in output_names or name.endswith(_PREDICTION_SUFFIX)
            ):
                self.listing.add_skipped(GENERATED_OUTPUT, prefix + name)
            else:
                self.listing.files.append(prefix + name)
        return subdirectories


def _get_inode_and_ctime(path: str) -> list[int]:
    try:
        status = os.stat(path)
    except OSError:
        return [0, 0]
    return [status.st_ino, status.st_ctime_ns]


def _is_any_on_fuse(paths: Collection[str]) -> bool:
    """Detect FUSE mounts, whose directory times may be synthetic."""
    table = Path('/proc/self/mountinfo')
    mounts = table.read_bytes().splitlines() if table.exists() else []
    devices = {
        os.makedev(*map(int, line.split()[2].split(b':')))
        for line in mounts
        if b' - fuse' in line
    }
    existing_paths = filter(os.path.exists, paths)
    return any(os.stat(path).st_dev in devices for path in existing_paths)


def _read_cached_listing(cache_path: Path) -> FileListing | None:
    with suppress(OSError, ValueError):
        header, _, names = cache_path.read_bytes().partition(b'\n')
        states, skipped = json.loads(header)
        if all(_get_inode_and_ctime(p) == s for p, s in states.items()):
            return FileListing(os.fsdecode(names).split('\0'), skipped)
    return None


def _write_cached_listing(
    cache_path: Path, scanner: _DirectoryScanner, start_time_ns: int
) -> None:
    paths, listing = scanner.watched_paths, scanner.listing
    states = {path: _get_inode_and_ctime(path) for path in paths}
    max_ctime = start_time_ns - _MIN_DIRECTORY_AGE_SECONDS * 10**9
    is_recent = any(ctime >= max_ctime for _, ctime in states.values())
    if is_recent or _is_any_on_fuse(paths):
        return
    lines = json.dumps([states, listing.skipped]), '\0'.join(listing.files)
    # Without a writable cache, the directory is scanned on every run.
    with suppress(UserError), atomic_write(cache_path) as temporary_path:
        temporary_path.write_bytes(os.fsencode('\n'.join(lines)))


def scan_directory(
    root: PathLike,
    suffixes: Collection[str] | None,
    unsupported: Mapping[str, str] | None = None,
    exclude_outputs: bool = False,
) -> FileListing:
    """List the files below a directory, following symbolic links.

    Hidden files and operating system metadata are ignored. A broken link
    with one of ``suffixes`` is listed, so that its reader reports it.

    Args:
        root: The directory. If it does not exist, the listing is empty.
        suffixes: Lower-case suffixes of the files to list, with the dot, or
            ``None`` for all files.
        unsupported: For each suffix that is reported as skipped, the reason.
        exclude_outputs: Whether to skip the files and directories that this
            package generated; see ``record_output_file``.

    Returns:
        The matching files and the skipped paths.

    Raises:
        UserError: If a directory below ``root`` is not readable.
    """
    root, unsupported = os.fspath(root), unsupported or {}
    suffixes = None if suffixes is None else sorted(suffixes)
    options = suffixes, dict(unsupported), exclude_outputs
    cache_path = get_cache_path(
        'listing', (os.path.realpath(root), root, *options)
    )
    if listing := _read_cached_listing(cache_path):
        return listing
    start_time_ns = time.time_ns()
    scanner = _DirectoryScanner(*options)
    scanner.scan(root)
    scanner.listing.files.sort()
    if len(scanner.listing.files) >= _MIN_CACHED_FILE_COUNT:
        _write_cached_listing(cache_path, scanner, start_time_ns)
    return scanner.listing


@functools.cache
def _print_once(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def report_skipped_files(root: PathLike, listing: FileListing) -> None:
    """Print the skipped paths of ``listing`` to stderr, once a process."""
    if listing.skipped and os.environ.get('RANK', '0') == '0':
        _print_once(f'Skipped in {root}:\n{listing.format_skipped()}')


def find_files(
    root: PathLike,
    suffixes: Collection[str] | None,
    unsupported: Mapping[str, str] | None = None,
) -> list[str]:
    """List the files below a directory and report the skipped ones.

    Args:
        root: The directory. If it does not exist, the result is empty.
        suffixes: Lower-case suffixes of the files to list, with the dot, or
            ``None`` for all files.
        unsupported: For each suffix that is reported as skipped, the reason.

    Returns:
        Sorted paths relative to ``root``.
    """
    listing = scan_directory(root, suffixes, unsupported)
    report_skipped_files(root, listing)
    return listing.files
