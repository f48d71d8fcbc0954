"""Points the ROS wheels' CMake files at this environment's Python and NumPy headers.

As published they name folders on their builder's machine, which CMake refuses.
"""

import re
import sys
import sysconfig
from pathlib import Path

import numpy as np

BUILDERS_FOLDER = re.compile(r'[^";\s]*cp3\d+-cp3\d+[^";\s]*')


def own_folder(match: re.Match[str]) -> str:
    return np.get_include() if "numpy" in match[0] else sysconfig.get_path("include")


if __name__ == "__main__":
    for file in Path(sys.prefix, "share").rglob("*Export*.cmake"):
        mended, count = BUILDERS_FOLDER.subn(own_folder, file.read_text())
        if count:
            file.unlink()  # An installer may have hard-linked it to its cache.
            file.write_text(mended)
