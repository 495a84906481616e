"""How NumPy, other packages and Sampan's own functions must look to programs of 2017."""

import bz2
import gzip
import importlib
import math
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from sampan.legacy._python2 import files, operators
from sampan.legacy._python2.strings import native, over_bytes, to_bytes, to_text

Names = dict[str, Any]

_NUMPY_RENAMED = {
    "Inf": "inf",
    "Infinity": "inf",
    "NAN": "nan",
    "NaN": "nan",
    "PINF": "inf",
    "alltrue": "all",
    "bool8": "bool_",
    "complex_": "complex128",
    "cumproduct": "cumprod",
    "float_": "float64",
    "infty": "inf",
    "mat": "asmatrix",
    "product": "prod",
    "rank": "ndim",
    "round_": "around",
    "row_stack": "vstack",
    "sometrue": "any",
    "string_": "bytes_",
    "unicode_": "str_",
}
_NUMPY_KINDS = {"complex": "FDG", "float": "efdg", "int": "bhil", "others": "?OSUV", "uint": "BHIL"}
# NumPy 2 exports these, so that `from numpy import *` would hide the builtins.
_NOT_EXPORTED = {"abs", "bool", "long", "max", "min", "pow", "round"}


def _numpy(np: Any) -> Names:
    def array(object: Any, dtype: Any = None, copy: Any = True, *rest: Any, **named: Any) -> Any:
        named.update(zip(("order", "subok", "ndmin"), rest, strict=False))
        if not copy and np.lib.NumpyVersion(np.__version__) >= "2.0.0":
            copy = None
        try:
            return np.array(object, dtype, copy=copy, **named)
        except ValueError as error:
            if dtype is not None or "inhomogeneous" not in str(error):
                raise
        ragged = np.empty(len(object), "O")  # sequences of several lengths
        for index, item in enumerate(object):
            ragged[index] = item
        return ragged

    def fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> Any:
        if sep:
            return np.fromstring(string, dtype, count, sep=sep)
        return np.frombuffer(to_bytes(string), dtype, count).copy()

    def loadtxt(fname: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(fname, str) or not os.path.isfile(fname) or "encoding" in options:
            return np.loadtxt(fname, *arguments, **options)
        opener: Any = {".bz2": bz2.open, ".gz": gzip.open}.get(os.path.splitext(fname)[1], open)
        with opener(fname, "rt", encoding="ascii", errors="surrogateescape") as lines:
            return np.loadtxt(lines, *arguments, **options)

    def total(a: Any, *arguments: Any, **options: Any) -> Any:
        return sum(a) if isinstance(a, Iterator) else np.sum(a, *arguments, **options)

    def stacking(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda arrays, *rest, **named: function(list(arrays), *rest, **named)

    def set_printoptions(*arguments: Any, **options: Any) -> None:
        if str(options.get("threshold")) == "nan":
            options["threshold"] = sys.maxsize
        np.set_printoptions(*arguments, **options)

    def divide(x1: Any, x2: Any, *arguments: Any, **options: Any) -> Any:
        whole = all(np.asarray(x).dtype.kind in "biu" for x in (x1, x2))
        return (np.floor_divide if whole else np.true_divide)(x1, x2, *arguments, **options)

    names = {
        **{old: getattr(np, new) for old, new in _NUMPY_RENAMED.items()},
        **{name: stacking(getattr(np, name)) for name in ("dstack", "hstack", "stack", "vstack")},
        "NINF": -np.inf,
        "array": array,
        "asarray": lambda a, dtype=None, order=None: array(a, dtype, False, order=order or "K"),
        "asfarray": lambda a, dtype=float: np.asarray(a, dtype),
        "asscalar": lambda a: a.item(),
        "divide": divide,
        "frombuffer": lambda buffer, *rest, **named: np.frombuffer(
            to_bytes(buffer), *rest, **named
        ),
        "fromstring": fromstring,
        "in1d": lambda ar1, *rest, **named: np.isin(np.ravel(ar1), *rest, **named),
        "linspace": lambda start, stop, num=50, *rest, **named: np.linspace(
            start, stop, operators.to_int(num), *rest, **named
        ),
        "load": importlib.import_module("sampan.legacy._python2.array_files").load,
        "loadtxt": loadtxt,
        "math": math,
        "reshape": lambda a, newshape, order="C": np.reshape(a, newshape, order=order),
        "sctypes": {
            kind: [np.dtype(code).type for code in codes] for kind, codes in _NUMPY_KINDS.items()
        },
        "set_printoptions": set_printoptions,
        "sum": total,
        "trapz": getattr(np, "trapezoid", None) or np.trapz,
    }
    exported = sorted({*np.__all__, *names} - _NOT_EXPORTED)
    builtin = {kind.__name__: kind for kind in (bool, complex, float, int, object, str)}
    return names | builtin | {"long": int, "unicode": str, "__all__": exported}


def _pillow(image: Any) -> Names:
    def frombytes(mode: str, size: Any, data: Any, *arguments: Any) -> Any:
        return image.frombytes(mode, size, to_bytes(data), *arguments)

    def fromarray(obj: Any, mode: str | None = None) -> Any:
        made = image.fromarray(obj)
        if mode in (None, made.mode):
            return made
        return image.frombytes(mode, made.size, obj.tobytes())  # a mode said how to read the bytes

    return {
        "ANTIALIAS": image.LANCZOS,
        "CUBIC": image.BICUBIC,
        "LINEAR": image.BILINEAR,
        "fromarray": fromarray,
        "frombytes": frombytes,
        "fromstring": frombytes,
    }


def _creator(module: Any) -> Names:
    def text_file(*arguments: Any, **options: Any) -> Callable[[], Iterator[Any]]:
        reader = module.text_file(*arguments, **options)
        return lambda: map(native, reader())

    return {"text_file": text_file}


class _Words(dict[Any, Any]):
    """A dataset's dictionary, whose words are Unicode, but which byte strings find too."""

    def __missing__(self, word: Any) -> Any:
        if word not in self:
            raise KeyError(word)
        return self[to_text(word)]

    def __contains__(self, word: Any) -> bool:
        return super().__contains__(word) or super().__contains__(to_text(word))

    def get(self, word: Any, default: Any = None) -> Any:
        return super().get(word, super().get(to_text(word), default))


def _dictionaries(*names: str) -> Callable[[Any], Names]:
    def adapted(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            made = function(*arguments, **options)
            return tuple(map(_Words, made)) if isinstance(made, tuple) else _Words(made)

        return call

    return lambda module: {name: adapted(getattr(module, name)) for name in names}


CHANGES: dict[str, Callable[[Any], Names]] = {
    "PIL.Image": _pillow,
    "numpy": _numpy,
    "numpy.lib": lambda _: {"pad": sys.modules["numpy"].pad},
    "sampan.dataset.conll05": _dictionaries("get_dict"),
    "sampan.dataset.imdb": _dictionaries("build_dict", "word_dict"),
    "sampan.dataset.imikolov": _dictionaries("build_dict"),
    "sampan.dataset.movielens": _dictionaries("get_movie_title_dict"),
    "sampan.dataset.wmt14": _dictionaries("get_dict"),
    "sampan.image": lambda module: {"load_image_bytes": over_bytes(module.load_image_bytes)},
    "sampan.legacy.utils.image_util": lambda _: {"StringIO": files.StringIO},
    "sampan.reader.creator": _creator,
    "six": lambda _: {"BytesIO": files.StringIO, "PY2": True, "PY3": False, "binary_type": str},
    "six.moves": lambda _: {"StringIO": files.StringIO, "cStringIO": files.StringIO},
    "yaml": lambda yaml: {
        "load": lambda stream, Loader=yaml.FullLoader: yaml.load(to_bytes(stream), Loader)  # noqa: N803
    },
}
