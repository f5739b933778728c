"""Keeps a worker process from outliving the one that started it, even where that is killed."""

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
