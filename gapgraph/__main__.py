"""`python -m gapgraph` is the `gapgraph` command."""

from gapgraph.cli import main

if __name__ == "__main__":
    main()
