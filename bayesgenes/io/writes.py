"""Write results so that a failure or an interruption leaves the earlier ones whole."""

import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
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


def write_together(folder: Path, texts: Mapping[str, str | None]) -> None:
    """Replace all the named files of a folder, or none. A text of None removes its file.

    The files are completed out of sight and then renamed. If a rename fails (as it does on Windows
    for a table that is open in a spreadsheet) or is interrupted, the earlier ones are undone.
    """
    check_destination(folder, texts)
    folder.mkdir(parents=True, exist_ok=True)
    with _termination_delayed(), tempfile.TemporaryDirectory(prefix=STAGING, dir=folder) as staging:
        new, old, moves = Path(staging, "new"), Path(staging, "old"), {}
        new.mkdir()
        old.mkdir()
        for name, text in texts.items():
            if text is None:
                if os.path.lexists(folder / name):
                    moves[name] = folder / name, old / name
                continue
            moves[name] = new / name, folder / name
            with open(new / name, "w", encoding="utf-8", newline="") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            if (folder / name).exists():
                shutil.copy2(folder / name, old / name)
                shutil.copymode(folder / name, new / name)  # a private file stays private
        try:
            for source, target in moves.values():
                os.replace(source, target)
        except BaseException:
            for name, (source, _) in moves.items():
                if os.path.lexists(source):
                    continue
                if os.path.lexists(old / name):
                    os.replace(old / name, folder / name)
                else:
                    (folder / name).unlink()
            raise


@contextmanager
def _termination_delayed() -> Iterator[None]:
    """Hold SIGTERM and SIGHUP, which kill without an exception, until the block has ended.

    A signal mask would not do: another thread, such as one of BLAS's, would take the signal.
    """
    with ExitStack() as resend, ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():  # no other may set a handler
            for stop in signal.Signals:
                if stop.name in ("SIGTERM", "SIGHUP") and signal.getsignal(stop) is not None:
                    was = signal.signal(stop, lambda n, _: resend.callback(signal.raise_signal, n))
                    restore.callback(signal.signal, stop, was)
        yield
