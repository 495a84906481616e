"""The classic `py_paddle`: the manual training API, for training loops of one's own."""

from sampan.legacy.py_paddle import swig_paddle, util
from sampan.legacy.py_paddle.dataprovider_converter import DataProviderConverter
from sampan.legacy.py_paddle.util import loadParameterFile

__all__ = ["DataProviderConverter", "loadParameterFile", "swig_paddle", "util"]
