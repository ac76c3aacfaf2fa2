"""The command line. Commands import the library only when they run, so that --help is quick."""

import click

from bayesgenes import __version__
from bayesgenes.cli.analysing import analyze, demo
from bayesgenes.cli.comparing import compare, robustness
from bayesgenes.cli.messages import Program
from bayesgenes.cli.outlying import outliers
from bayesgenes.cli.predicting import predict


@click.group(
    "bayesgenes",
    cls=Program,
    commands=[demo, analyze, predict, outliers, compare, robustness],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__, prog_name="bayesgenes")
def main() -> None:
    """Find the few genes that tell classes of samples apart, and how far to trust them.

    Start with `bayesgenes demo`.
    """
