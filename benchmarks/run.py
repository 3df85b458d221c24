"""Time Ranvier beside its peers, and print Markdown tables. docs/benchmarks.md has the method."""

import argparse
from pathlib import Path

import course
import dense
import solver
import tables

TABLES = dense.TABLES | solver.TABLES | tables.TABLES | course.TABLES

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="a folder with mnist/, creditcard.csv and tables/"
    )
    parser.add_argument("tables", nargs="*", choices=TABLES)
    arguments = parser.parse_args()

    def locate(name):
        """Without --data, MNIST and the card data are downloaded by name."""
        return str((arguments.data / name).resolve()) if arguments.data else Path(name).stem

    for table in arguments.tables or TABLES:
        TABLES[table](locate)
