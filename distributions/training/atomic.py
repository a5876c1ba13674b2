"""Writing a file so that it is either the old one or the new one, whatever happens."""

import os
import re
import uuid
from pathlib import Path


def local_path(path: str | os.PathLike[str]) -> Path:
    """`path` with `~` expanded. A URL is refused, as it would name a local folder such as `gs:`."""
    if re.match(r"[A-Za-z][\w+.-]+:[/\\]", os.fspath(path)):
        raise ValueError(
            f"'{path}' is a URL. Use a local path, and copy the file from or to there."
        )
    return Path(path).expanduser()


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Write `data` beside `path`, flush it to the disk, and only then rename it into place."""
    target = local_path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    scratch = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with scratch.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            scratch.chmod(target.stat().st_mode)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
