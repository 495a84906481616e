"""A ctypes binding of the installed C library, which turns its error codes into exceptions.

SAMPAN_PREFIX names the folder that `cmake --install` filled; `make test-c` does both.
"""

import ctypes
import os
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
PREFIX = Path(os.environ.get("SAMPAN_PREFIX", ROOT / "build" / "prefix")).resolve()
LIBRARY = PREFIX / "lib" / "libsampan.so"

NULLPTR, OUT_OF_RANGE, PROTOBUF_ERROR, NOT_SUPPORTED, UNDEFINED_ERROR = 1, 2, 3, 4, -1

# In a signature: p a pointer, u uint64_t, l uint32_t, i int, b bool.
_TYPES = {"p": c_void_p, "u": c_uint64, "l": c_uint32, "i": c_int, "b": c_bool}
CONSTRUCTORS = {
    "matrix_create": "uub",
    "matrix_create_sparse": "uuubb",
    "matrix_create_none": "",
    "ivector_create": "pubb",
    "ivector_create_none": "",
    "arguments_create_none": "",
}
FUNCTIONS = {
    "init": "ip",
    "init_thread": "",
    "matrix_destroy": "p",
    "matrix_get_shape": "ppp",
    "matrix_set_row": "pup",
    "matrix_get_row": "pup",
    "matrix_set_value": "pp",
    "matrix_get_value": "pp",
    "matrix_sparse_copy_from": "ppupupu",
    "ivector_destroy": "p",
    "ivector_get": "pp",
    "ivector_get_size": "pp",
    "ivector_resize": "pu",
    "arguments_destroy": "p",
    "arguments_get_size": "pp",
    "arguments_resize": "pu",
    "arguments_set_value": "pup",
    "arguments_get_value": "pup",
    "arguments_set_ids": "pup",
    "arguments_get_ids": "pup",
    "arguments_get_prob": "pup",
    "arguments_set_frame_shape": "puuu",
    "arguments_set_sequence_start_pos": "pulp",
    "arguments_get_sequence_start_pos": "pulp",
    "gradient_machine_create_for_inference": "ppi",
    "gradient_machine_create_for_inference_with_parameters": "ppu",
    "gradient_machine_create_from_file": "pp",
    "gradient_machine_create_shared_param": "ppip",
    "gradient_machine_create_with_precision": "ppp",
    "gradient_machine_destroy": "p",
    "gradient_machine_load_parameter_from_disk": "pp",
    "gradient_machine_randomize_param": "p",
    "gradient_machine_save": "pp",
    "gradient_machine_forward": "pppb",
    "gradient_machine_forward_layers": "pppup",
    "gradient_machine_get_layer_output": "ppp",
    "gradient_machine_get_input_names": "ppp",
    "gradient_machine_get_output_names": "ppp",
    "gradient_machine_get_metadata": "pp",
    "trainer_create": "pppppu",
    "trainer_destroy": "p",
    "trainer_step": "ppp",
    "trainer_end_pass": "p",
}


class Failure(Exception):  # noqa: N818
    """A call that failed. A constructor has no code, so its `code` is None."""

    def __init__(self, code):
        super().__init__(c.error_message().decode(errors="replace"))
        self.code = code


class _Library:
    """The functions, without `paddle_`."""

    def __init__(self):
        self._library = ctypes.CDLL(str(LIBRARY))
        self._bind("error_string", "i", c_char_p)
        self._bind("error_message", "", c_char_p)
        for name, signature in CONSTRUCTORS.items():
            self._bind(name, signature, c_void_p).errcheck = self._check_handle
        for name, signature in FUNCTIONS.items():
            self._bind(name, signature, c_int).errcheck = self._check_code

    def _bind(self, name, signature, result):
        function = self._library[f"paddle_{name}"]
        function.argtypes, function.restype = [_TYPES[letter] for letter in signature], result
        setattr(self, name, function)
        return function

    @staticmethod
    def _check_handle(handle, *_):
        if handle is None:
            raise Failure(None)
        return handle

    @staticmethod
    def _check_code(code, *_):
        if code != 0:
            raise Failure(code)


c = _Library()


def strings(items):
    return (c_char_p * len(items))(*(item.encode() for item in items))


def _result(kind, function, *arguments):
    """Call a function whose last argument receives its result."""
    result = kind()
    function(*arguments, byref(result))
    return result


class _Handle:
    def __init__(self, handle, destroy):
        self._as_parameter_ = handle
        self._destroy = destroy

    def __del__(self):
        self._destroy(self)


class Matrix(_Handle):
    def __init__(self, handle=None):
        super().__init__(handle or c.matrix_create_none(), c.matrix_destroy)

    @classmethod
    def dense(cls, rows):
        rows = np.ascontiguousarray(rows, np.float32)
        matrix = cls(c.matrix_create(*rows.shape, False))
        c.matrix_set_value(matrix, rows.ctypes)
        return matrix

    @classmethod
    def sparse(cls, width, starts, columns, values=None):
        binary = values is None
        matrix = cls(c.matrix_create_sparse(len(starts) - 1, width, len(columns), binary, False))
        starts, columns = np.array(starts, np.intc), np.array(columns, np.intc)
        values = np.array([] if binary else values, np.float32)
        c.matrix_sparse_copy_from(
            matrix,
            starts.ctypes,
            starts.size,
            columns.ctypes,
            columns.size,
            values.ctypes,
            values.size,
        )
        return matrix

    def array(self):
        height, width = c_uint64(), c_uint64()
        c.matrix_get_shape(self, byref(height), byref(width))
        rows = np.empty((height.value, width.value), np.float32)
        c.matrix_get_value(self, rows.ctypes)
        return rows


class Vector(_Handle):
    def __init__(self, handle=None):
        super().__init__(handle or c.ivector_create_none(), c.ivector_destroy)

    @classmethod
    def of(cls, items):
        items = np.array(items, np.intc)
        return cls(c.ivector_create(items.ctypes, items.size, True, False))

    def array(self):
        size = _result(c_uint64, c.ivector_get_size, self).value
        return np.array(_result(POINTER(c_int), c.ivector_get, self)[:size], np.intc)


@dataclass
class Input:
    """A matrix or a vector of ids, with lists of offsets by level."""

    data: Matrix | Vector
    offsets: tuple = ()
    frame: tuple = (0, 0)


class Arguments(_Handle):
    """A list of slots. An input of None leaves its slot empty."""

    def __init__(self, *inputs):
        super().__init__(c.arguments_create_none(), c.arguments_destroy)
        c.arguments_resize(self, len(inputs))
        for slot, given in enumerate(inputs):
            if given is not None:
                self._fill(slot, given if isinstance(given, Input) else Input(given))

    def _fill(self, slot, given):
        setter = c.arguments_set_value if isinstance(given.data, Matrix) else c.arguments_set_ids
        setter(self, slot, given.data)
        c.arguments_set_frame_shape(self, slot, *given.frame)
        for level, offsets in enumerate(given.offsets):
            if offsets is not None:
                c.arguments_set_sequence_start_pos(self, slot, level, Vector.of(offsets))

    def __len__(self):
        return _result(c_uint64, c.arguments_get_size, self).value

    def fields(self, slot=0):
        """Return `value`, `id` and `prob` as `Inference.iter_infer` does."""
        return {
            "value": self._part(Matrix(), c.arguments_get_value, slot),
            "id": self._part(Vector(), c.arguments_get_ids, slot),
            "prob": self._part(Matrix(), c.arguments_get_prob, slot),
        }

    def value(self, slot=0):
        return self.fields(slot)["value"]

    def offsets(self, slot=0):
        getter = c.arguments_get_sequence_start_pos
        levels = [self._part(Vector(), getter, slot, level) for level in (0, 1)]
        return [level.tolist() for level in levels if level is not None]

    def _part(self, handle, getter, *place):
        getter(self, *place, handle)
        try:
            return handle.array()
        except Failure as failure:
            if failure.code != NULLPTR:
                raise
            return None


class Machine(_Handle):
    def __init__(self, handle):
        super().__init__(handle, c.gradient_machine_destroy)

    @classmethod
    def _create(cls, function, *arguments):
        handle = c_void_p()
        function(byref(handle), *arguments)
        return cls(handle)

    @classmethod
    def from_description(cls, data):
        return cls._create(c.gradient_machine_create_for_inference, data, len(data))

    @classmethod
    def from_bytes(cls, data):
        return cls._create(c.gradient_machine_create_for_inference_with_parameters, data, len(data))

    @classmethod
    def from_file(cls, path):
        return cls._create(c.gradient_machine_create_from_file, os.fsencode(path))

    def shared(self, description=None):
        create = c.gradient_machine_create_shared_param
        return Machine(_result(c_void_p, create, self, description, len(description or b"")))

    def with_precision(self, precision):
        create = c.gradient_machine_create_with_precision
        return Machine(_result(c_void_p, create, self, precision and precision.encode()))

    def names(self, of):
        names = POINTER(c_char_p)()
        getter = getattr(c, f"gradient_machine_get_{of}_names")
        count = _result(c_uint64, getter, self, byref(names)).value
        return [name.decode() for name in names[:count]]

    def metadata(self):
        return _result(c_char_p, c.gradient_machine_get_metadata, self).value.decode()

    def forward(self, *inputs, train=False):
        out = Arguments()
        c.gradient_machine_forward(self, Arguments(*inputs), out, train)
        return out

    def forward_layers(self, layers, *inputs):
        out = Arguments()
        c.gradient_machine_forward_layers(
            self, Arguments(*inputs), strings(layers), len(layers), out
        )
        return out

    def layer_output(self, name):
        out = Arguments()
        c.gradient_machine_get_layer_output(self, name.encode(), out)
        return out


class Trainer(_Handle):
    def __init__(self, machine, layer=None, cost=None, **settings):
        # Nothing is destroyed if the call below fails.
        super().__init__(None, lambda _: None)
        given = strings([f"{name}={value}" for name, value in settings.items()])
        handle = c_void_p()
        c.trainer_create(
            byref(handle),
            machine,
            layer and layer.encode(),
            cost and cost.encode(),
            given,
            len(given),
        )
        super().__init__(handle, c.trainer_destroy)

    def step(self, *inputs):
        return _result(ctypes.c_double, c.trainer_step, self, Arguments(*inputs)).value


def column_input(samples, data_type):
    """Lay out one data layer's samples, given as Python's API takes them."""
    rows, counts = list(samples), []
    for _ in range(data_type.seq_type):
        counts.append(np.cumsum([0, *map(len, rows)]))
        rows = [item for row in rows for item in row]
    offsets = (counts[1][counts[0]], counts[1]) if len(counts) == 2 else tuple(counts)
    kind = ("dense", "sparse_binary", "sparse_float", "index")[data_type.type]
    if kind == "index":
        return Input(Vector.of(rows), offsets)
    if kind == "dense":
        array = np.array(rows, np.float32)
        frame = array.shape[-2:] if array.ndim > 2 else (0, 0)
        return Input(Matrix.dense(array.reshape(len(rows), -1)), offsets, frame)
    starts = np.cumsum([0, *map(len, rows)])
    entries = [entry for row in rows for entry in row]
    parts = [entries] if kind == "sparse_binary" else zip(*entries, strict=True)
    return Input(Matrix.sparse(data_type.dim, starts, *parts), offsets)
