"""Make a workspace with editable studies and recipes. No file is overwritten.

example:
  digitlab init my-lab
"""

import argparse
from pathlib import Path

from digitlab.data.atomic import atomic_write
from digitlab.errors import command_line
from digitlab.tracking.location import NOTICE, refuse_foreign

PACKAGE = Path(__file__).parents[1]
STARTERS = (
    "studies/*.py",
    "experiments/*.py",
    "experiments/*.toml",
    "experiments/reader/*.py",
    "notebooks/*.ipynb",
    NOTICE.as_posix(),
)
LEFT_OUT = "benchmark*"
IGNORED = b"/mlruns/*\n!/mlruns/README.md\n/mlflow.db*\n__pycache__/\n.ipynb_checkpoints/\n"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="it is made if it is not there")


def run(args: argparse.Namespace) -> None:
    # A wheel carries the repository's own folders, and a checkout has them beside the package.
    starter = PACKAGE / "starter" if (PACKAGE / "starter").is_dir() else PACKAGE.parent
    refuse_foreign(args.folder)
    found = (x for pattern in STARTERS for x in starter.glob(pattern) if not x.match(LEFT_OUT))
    files = {x.relative_to(starter): x.read_bytes() for x in found}
    files[Path(".gitignore")] = IGNORED
    for name, content in sorted(files.items()):
        if (target := args.folder / name).exists() or target.is_symlink():
            print(f"Kept your {name}")
        else:
            with atomic_write(target) as file:
                file.write(content)
    print(f"The workspace is ready. Next:\n  {command_line('cd', str(args.folder))}")
    print("  python studies/hidden_size.py")
