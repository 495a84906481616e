"""Print the line in a model folder."""

import sys

from py_paddle.util import loadParameterFile

w, b = (loadParameterFile(f"{sys.argv[1]}/{name}")[0] for name in "wb")
print(f"w = {w:.6f}, b = {b:.6f}")
