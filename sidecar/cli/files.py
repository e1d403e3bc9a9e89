"""The files that commands read and write."""

import gzip
import os
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from sidecar.model.errors import UserError

MAX_FILE_BYTES = 256 * 2**20


@contextmanager
def open_file(path: Path, watch: Callable[[BinaryIO], BinaryIO] = lambda file: file) -> Iterator[BinaryIO]:
    """Unpacked, if its name ends in .gz. `watch` may wrap the file as it is on the disk."""
    try:
        with path.open("rb") as file:
            yield cast(BinaryIO, gzip.GzipFile(fileobj=watch(file))) if path.suffix == ".gz" else watch(file)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def read_file(path: Path) -> tuple[bytes, str]:
    """The content, and the name whose ending gives its format."""
    with open_file(path) as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise UserError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MiB. Split it.")
    return content, path.name.removesuffix(".gz")


def write_output(path: Path | None, content: bytes) -> None:
    """None or `-` is standard output."""
    if path is None or str(path) == "-":
        sys.stdout.buffer.write(content)
        sys.stdout.flush()
    else:
        write_file(path, content)


def write_file(path: Path, content: bytes) -> None:
    """The file has its old content or all of the new, whatever happens."""
    target = path.resolve()
    draft = target.parent / f".{target.name}.{os.getpid()}.tmp"
    try:
        if path.exists() and not path.is_file():  # a device or a pipe must not be replaced
            path.write_bytes(content)
            return
        try:
            with draft.open("wb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None
