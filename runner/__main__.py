import gc
import sys

from runner.cli.main import main

if __name__ == "__main__":
    # Torch's import makes 200,000 objects that stay. Searching them for garbage again and again,
    # and once more at the exit, would take longer than training does.
    gc.set_threshold(100_000)
    status = main(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
