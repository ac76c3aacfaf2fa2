"""Write results so that a failure or an interruption leaves the earlier ones whole."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

# The prefix of the hidden folder in which files wait until all of them are complete.
STAGING = ".bayesgenes-"


def check_destination(folder: Path, names: Iterable[str]) -> None:
    """Raise the error that writing these files would meet, without leaving anything behind."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise NotADirectoryError(f"Cannot write into {folder}: {nearest} is not a folder.")
    for name in names:
        if (folder / name).is_dir():
            raise IsADirectoryError(f"Cannot write the file {folder / name}: it is a folder.")
    try:
        tempfile.TemporaryDirectory(prefix=STAGING, dir=nearest).cleanup()
    except OSError as error:
        raise PermissionError(f"Cannot write into {folder}: {error.strerror}.") from None


def write_together(folder: Path, texts: Mapping[str, str]) -> None:
    """Replace all the named files of a folder, or none. Its other files are left alone.

    The files are completed out of sight and then renamed. If a rename fails (as it does on Windows
    for a table that is open in a spreadsheet) or is interrupted, the earlier ones are undone.
    """
    check_destination(folder, texts)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=STAGING, dir=folder) as staging:
        new, old = Path(staging, "new"), Path(staging, "old")
        new.mkdir()
        old.mkdir()
        for name, text in texts.items():
            with open(new / name, "w", encoding="utf-8", newline="") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            if (folder / name).exists():
                shutil.copy2(folder / name, old / name)
                shutil.copymode(folder / name, new / name)  # a private file stays private
        try:
            for name in texts:
                os.replace(new / name, folder / name)
        except BaseException:
            for name in texts:
                if (new / name).exists():
                    continue
                if (old / name).exists():
                    os.replace(old / name, folder / name)
                else:
                    (folder / name).unlink()
            raise
