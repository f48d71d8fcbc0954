"""`som compile`."""

from som_ros.core import kernel_files
from som_ros.core.errors import SomError


def compile_kernels() -> None:
    """Compile the nodes' kernels now, so that nodes start at once.

    Run it after each install or update, as a user who can write to the installation.
    """
    from som_ros.graph.warm_up import warm_up

    warm_up()
    if kernel_files.unsaved:
        raise SomError(
            f"the kernels could not be kept in {' or '.join(map(str, kernel_files.folders()))}: "
            "make room and permission there, or set NUMBA_CACHE_DIR to a folder that has them"
        )
    print("The kernels are compiled.")
