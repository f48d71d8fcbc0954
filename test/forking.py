"""A generator that starts a process. A worker can import this module, unlike a test's."""

import multiprocessing
import os


def exit_codes_of_a_child():
    (child := multiprocessing.get_context("fork").Process(target=os._exit, args=[7])).start()
    child.join()
    yield child.exitcode
