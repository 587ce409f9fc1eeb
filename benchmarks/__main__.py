"""Time every feature beside its fastest peer, and print one Markdown table."""

import argparse
import os
from importlib import import_module
from pathlib import Path

TOPICS = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if "\ndef rows(" in path.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", help=f"by default all of: {', '.join(TOPICS)}")
    parser.add_argument("--small", action="store_true", help="tiny sizes, only to check that everything runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.topics) - set(TOPICS):
        parser.error(f"no topic is called {unknown.pop()}")
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = "1"  # before any library is imported
    print("| Topic | Case | gapgraph | Best peer | Ratio | Target | Met |\n|---|---|---|---|---|---|---|")
    for topic in arguments.topics or TOPICS:
        for row in import_module(f"benchmarks.{topic}").rows(arguments.small):
            ratio, met = "" if row.ratio is None else f"{row.ratio:.2f}", {True: "yes", False: "no", None: ""}[row.met]
            print(f"| {topic} | {row.case} | {row.ours} | {row.peer} | {ratio} | {row.target} | {met} |", flush=True)


if __name__ == "__main__":
    main()
