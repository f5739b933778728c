import gc
import sys

from runner.cli.main import main

if __name__ == "__main__":
    # Importing torch makes 200,000 long-lived objects. Searching them for garbage again and again,
    # and once more at exit, would take longer than a short run trains.
    gc.set_threshold(100_000)
    status = main(sys.argv[1:])
    # A library built with nanobind, such as ale-py, prints each uncollected object as a leak.
    if not any(kind.__module__ == "nanobind" for kind in type.__subclasses__(type)):
        gc.freeze()
    sys.exit(status)
