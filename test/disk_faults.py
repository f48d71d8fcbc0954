"""A disk that is full, and a writer that is killed, both by the kernel's limit on a file's size."""

import os
import resource
import signal
import warnings
from contextlib import contextmanager


@contextmanager
def files_of_at_most(size):
    """A write past so many bytes fails, as Python ignores the signal."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def kill_while_writing(size, write):
    """Call `write` in a child, which a signal ends once a file has so many bytes. It cannot tidy up."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # The child needs no other thread's lock.
        child = os.fork()
    if not child:
        try:
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            with files_of_at_most(size):
                write()
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGXFSZ
