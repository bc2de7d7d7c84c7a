"""`python -m thompsonlab` is the `thompsonlab` command."""

from thompsonlab.cli.main import run

if __name__ == "__main__":
    run()
