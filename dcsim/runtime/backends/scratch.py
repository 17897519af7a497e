"""Private folders that go when this process ends, even if it is killed."""

import multiprocessing.util
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

# A socket's path holds 103 bytes on macOS, and Ray adds 64 to the folder's and takes no spaces.
FIT_FOR_SOCKETS = re.compile(r"[\w./-]{1,24}", re.ASCII)


def scratch_folder() -> str:
    return _private_folder(tempfile.gettempdir())


def socket_folder() -> str:
    """Return a folder with a short and plain path, which TMPDIR need not have."""
    if FIT_FOR_SOCKETS.fullmatch(tempfile.gettempdir()) or not os.access("/tmp", os.W_OK):
        return scratch_folder()
    return _private_folder("/tmp")


@cache
def _private_folder(parent: str) -> str:
    folder = tempfile.mkdtemp(prefix="dcsim-", dir=parent)
    # Unlike `atexit`, this leaves the folder alone when a fork of this process ends.
    multiprocessing.util.Finalize(None, shutil.rmtree, (folder, True), exitpriority=-100)
    lifeline, _ = os.pipe()  # the other end stays open for as long as this process lives
    janitor = 'exec 3<&0; (read _ <&3; rm -rf -- "$0") &'
    quiet = subprocess.DEVNULL
    subprocess.run(
        ["sh", "-c", janitor, folder],
        stdin=lifeline,
        stdout=quiet,
        stderr=quiet,
        start_new_session=True,
        check=True,
    )
    os.close(lifeline)
    return folder


@contextmanager
def run_folders() -> Iterator[tuple[str, str]]:
    """Yield a scratch folder and a socket's endpoint for the children of one run."""
    with (
        tempfile.TemporaryDirectory(dir=scratch_folder(), ignore_cleanup_errors=True) as scratch,
        tempfile.TemporaryDirectory(dir=socket_folder(), ignore_cleanup_errors=True) as sockets,
    ):
        yield scratch, f"ipc://{sockets}/hub"
