"""The `run` command."""

import atexit
import gc
import sys

from orchestrator.cli.exits import explained_exit


def main() -> None:
    # Help needs none of the libraries, and so is quick.
    with explained_exit():
        if "--version" in sys.argv[1:]:
            from importlib.metadata import version

            print("orchestrator", version("orchestrator"))
        elif {"-h", "--help"}.isdisjoint(sys.argv[1:]):
            # Imports make many objects and little garbage. Searching them for it, then and on the way out, would
            # take a fifth of a short command's time.
            gc.disable()
            from orchestrator.cli.run_command import run_command

            gc.freeze()
            gc.enable()
            atexit.register(gc.freeze)
            run_command(sys.argv[1:])
        else:
            from orchestrator.cli.run_help import help_text

            print(help_text())


if __name__ == "__main__":
    main()
