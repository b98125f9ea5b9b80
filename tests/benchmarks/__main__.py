"""`python -m tests.benchmarks [TOPIC[.TABLE]...]` prints the tables behind docs/benchmarks.md.

A topic is a module `bench_TOPIC.py`. Its `TABLES` are generators of rows that take a seed.
"""

import argparse
import importlib
import secrets
from pathlib import Path

from tests.benchmarks.harness import table

if __name__ == "__main__":
    topics = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", default=topics, help=", ".join(topics))
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: a fresh one")
    arguments = parser.parse_args()
    print(f"seed {arguments.seed}")
    for wanted in arguments.topics:
        topic, _, only = wanted.partition(".")
        for rows in importlib.import_module(f"tests.benchmarks.bench_{topic}").TABLES:
            if only in ("", rows.__name__):
                table(rows.__doc__.splitlines()[0], rows(arguments.seed))
