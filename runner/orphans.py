"""Makes a worker process exit when its parent does, even if the parent is killed."""

import multiprocessing
import os
import threading


def end_with_parent() -> None:
    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
