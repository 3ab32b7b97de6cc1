"""How often the verdict is wrong on published models' ports, and how near its loss comes to what labels show.

    bazel run //tools/samesight:verdict_rates --repo_env=SAMESIGHT_PUBLIC_DATA=FOLDER -- --more FOLDER --keep FOLDER

docs/loss.md says what the folder of --more holds.
"""

import argparse
import sys
from pathlib import Path

from samesight.benchmarks.published.catalogue import MODELS
from samesight.benchmarks.published.draws import Draw, draws_of
from samesight.benchmarks.published.recording import Study
from samesight.benchmarks.published.tables import loss_table, ports_table, rates_table
from testkit.inputs import declared_folder


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--public-data", type=Path, default=declared_folder("public_data"))
    parser.add_argument("--more", type=Path, required=True, help="the folder with more labelled photographs")
    parser.add_argument("--keep", type=Path, required=True, help="a folder for the ports and their results")
    parser.add_argument("--draws", type=int, default=40, help="of each size, for each port's result files")
    parser.add_argument(
        "--checks", type=int, default=4, help="how many of them are also judged as `check` does"
    )
    parser.add_argument("--tuned", action="store_true", help="take the models that are not held out")
    parser.add_argument("--without", nargs="*", default=(), metavar="PORT", help="ports to leave out")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    if not options.public_data:
        parser.error("name the folder with data/ and zoo/ in --public-data")
    draws: list[Draw] = []
    for model in MODELS:
        if model.held_out != options.tuned:
            study = Study(model, options.public_data, options.more, options.keep, options.threads)
            draws += draws_of(study, options.draws, options.checks, options.without)
    print(ports_table(draws), rates_table(draws), loss_table(draws), sep="\n\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
