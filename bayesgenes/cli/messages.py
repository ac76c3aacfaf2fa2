"""Errors and warnings as single lines that speak of options, not of Python's keywords."""

import atexit
import gc
import io
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

INTERRUPTED = 130  # what shells report for a program that Ctrl-C has stopped

# A Python keyword as the library's messages write it: label=, samples_in='rows', exact_labels=True.
_KEYWORD = re.compile(r"""(?<![\w'"(.-])([a-z_]+)=(True\b)?(?=([\w'"])?)""")


class Program(click.Group):
    """A group of commands whose failures end in one line and a non-zero exit status."""

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        # Importing and compiling make many objects, and little garbage.
        gc.set_threshold(100_000, 30)
        atexit.register(gc.freeze)  # or Python would search them all for some as it ends
        return super().__call__(*args, **keywords)

    def make_context(self, *args: Any, **keywords: Any) -> click.Context:
        with self._one_line_errors():
            return super().make_context(*args, **keywords)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        shown = set()

        def show(message: Warning | str, *_: Any, **__: Any) -> None:
            if str(message) not in shown:
                shown.add(str(message))
                click.echo(f"Warning: {self._one_line(str(message))}", err=True)

        with warnings.catch_warnings(), self._one_line_errors():
            warnings.showwarning = show
            return super().invoke(ctx)

    @contextmanager
    def _one_line_errors(self) -> Iterator[None]:
        try:
            yield
        except (click.exceptions.NoArgsIsHelpError, BrokenPipeError):
            raise
        except click.UsageError as error:
            raise click.UsageError(" ".join(error.format_message().split())) from None
        except (ValueError, OSError, ImportError, MemoryError) as error:
            raise click.ClickException(self._one_line(str(error) or repr(error))) from None
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            raise click.exceptions.Exit(INTERRUPTED) from None

    def _one_line(self, text: str) -> str:
        options = {
            option.name: option.opts[0]
            for command in self.commands.values()
            for option in command.params
            if isinstance(option, click.Option)
        }

        def as_option(match: re.Match[str]) -> str:
            keyword, _, value = match.groups()
            return options[keyword] + " " * bool(value) if keyword in options else match[0]

        text = text.replace("bg.Continuous(y)", "--continuous")
        return _KEYWORD.sub(as_option, " ".join(text.split()))
