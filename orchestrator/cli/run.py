"""The `run` command."""

import sys

from orchestrator.cli.exits import explained_exit


def main() -> None:
    # Help needs none of the libraries, and so is quick.
    with explained_exit():
        if {"-h", "--help"}.isdisjoint(sys.argv[1:]):
            from orchestrator.cli.run_command import run_command

            run_command(sys.argv[1:])
        else:
            from orchestrator.cli.run_help import help_text

            print(help_text())


if __name__ == "__main__":
    main()
