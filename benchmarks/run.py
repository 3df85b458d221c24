"""Time Ranvier beside its peers, and print Markdown tables. docs/benchmarks.md has the method."""

import argparse
from pathlib import Path

import commands
import course
import dense
import exports
import features
import recordings
import resnet
import solver
import tables

TABLES = {
    name: table
    for module in (dense, recordings, resnet, solver, tables, course, exports, features, commands)
    for name, table in module.TABLES.items()
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="a folder with the data sets that docs/benchmarks.md lists"
    )
    parser.add_argument("tables", nargs="*", choices=TABLES)
    arguments = parser.parse_args()

    def locate(name):
        """Without --data, MNIST, CIFAR-10 and the card data are downloaded by name."""
        return str((arguments.data / name).resolve()) if arguments.data else Path(name).stem

    for table in arguments.tables or TABLES:
        TABLES[table](locate)
