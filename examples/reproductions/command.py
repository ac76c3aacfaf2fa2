"""The command line and the output files that all the reproductions share."""

import argparse
import warnings
from pathlib import Path

import matplotlib.pyplot as plt


def run(reproduce, name):
    """Call ``reproduce(folder, quick)``, and save its table and figure as NAME.tsv and NAME.png."""
    parser = argparse.ArgumentParser(description=reproduce.__doc__)
    parser.add_argument(
        "folder", type=Path, help="the data, laid out as in docs/measurements/data-sets.md"
    )
    parser.add_argument("out", type=Path, help="where to write the table and the figure")
    parser.add_argument("--quick", action="store_true", help="a small run, to check the set-up")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)

    warnings.filterwarnings("ignore", "Over a quarter")  # a few arrays of these studies are bad
    warnings.filterwarnings("ignore", "X looks like raw")  # one set is also run without logarithms
    with plt.rc_context({"figure.constrained_layout.use": True, "legend.fontsize": "small"}):
        table, figure = reproduce(arguments.folder, arguments.quick)
        figure.savefig(arguments.out / f"{name}.png", dpi=80)
    table.to_csv(arguments.out / f"{name}.tsv", sep="\t", float_format="%.5g")
    print(table.round(3).to_string(line_width=100))
