"""The files that `golden` and `calibrate` read and write."""

import gzip
import os
import shutil
import zlib
from pathlib import Path

from sidecar.model.errors import UserError

MAX_FILE_BYTES = 256 * 2**20


def read_file(path: Path) -> tuple[bytes, str]:
    """The content, and the name whose ending gives its format."""
    packed = path.suffix == ".gz"
    try:
        with gzip.open(path) if packed else path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    if len(content) > MAX_FILE_BYTES:
        raise UserError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MiB. Split it.")
    return content, path.stem if packed else path.name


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
