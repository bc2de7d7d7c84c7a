"""The `demo` command."""

from pathlib import Path

from thompsonlab.cli.common import Out, Seed


def demo(seed: Seed = None, out: Out = None) -> None:
    """Run three small studies, and write one page that links their reports."""
    from thompsonlab.commands.demo import demo

    print(f"\nOpen {demo(out or Path('thompsonlab-results/demo'), seed=seed or 0)}")
