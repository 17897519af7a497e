"""Time dcsim, beside its peers where it has any. Run it alone on the machine.

python -m scripts.benchmark [SECTION]...
"""

import argparse
from importlib import import_module

SECTIONS = (
    "simulation",
    "commands",
    "scaling",
    "clusters",
    "planning",
    "runtimes",
    "training",
    "imports",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    for section in parser.parse_args().sections or SECTIONS:
        print(f"\n## {section}\n", flush=True)
        import_module(f"scripts.benchmarks.{section}").main()
