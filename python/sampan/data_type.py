"""The types of data layers.

A type is a kind of element and a level: one element per sample, a sequence of elements, or a
sequence of such sequences. Lengths are free, and nothing is padded.
"""

from sampan._base.checks import Checks

__all__ = [
    "DataType",
    "InputType",
    "SequenceType",
    "dense_array",
    "dense_vector",
    "dense_vector_sequence",
    "dense_vector_sub_sequence",
    "integer_value",
    "integer_value_sequence",
    "integer_value_sub_sequence",
    "sparse_binary_vector",
    "sparse_binary_vector_sequence",
    "sparse_binary_vector_sub_sequence",
    "sparse_float_vector",
    "sparse_float_vector_sequence",
    "sparse_float_vector_sub_sequence",
    "sparse_non_value_slot",
    "sparse_value_slot",
    "sparse_vector",
    "sparse_vector_sequence",
    "sparse_vector_sub_sequence",
]


class SequenceType:
    """The values of `InputType.seq_type`: `NO_SEQUENCE`, `SEQUENCE` and `SUB_SEQUENCE`."""

    NO_SEQUENCE = 0
    SEQUENCE = 1
    SUB_SEQUENCE = 2


class DataType:
    """The values of `InputType.type`: `Dense`, `SparseNonValue`, `SparseValue` and `Index`."""

    Dense = 0
    SparseNonValue = 1
    SparseValue = 2
    Index = 3


class InputType:
    """What a data layer is fed.

    Attributes:
        dim: The width of an element, or the number of distinct ids.
        seq_type: A constant of `SequenceType`.
        type: A constant of `DataType`, given as `tp`.
    """

    def __init__(self, dim: int, seq_type: int, tp: int) -> None:
        checks = Checks("data_type")
        self.dim = checks.whole("value_range" if tp == DataType.Index else "dim", dim)
        self.seq_type = checks.whole("seq_type", seq_type, 0, SequenceType.SUB_SEQUENCE)
        self.type = checks.whole("tp", tp, 0, DataType.Index)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, InputType):
            return NotImplemented
        return (self.dim, self.seq_type, self.type) == (other.dim, other.seq_type, other.type)

    def __hash__(self) -> int:
        return hash((self.dim, self.seq_type, self.type))

    def __repr__(self) -> str:
        level = ("NO_SEQUENCE", "SEQUENCE", "SUB_SEQUENCE")[self.seq_type]
        kind = ("Dense", "SparseNonValue", "SparseValue", "Index")[self.type]
        return f"InputType(dim={self.dim}, seq_type=SequenceType.{level}, type=DataType.{kind})"


def dense_vector(dim: int, seq_type: int = SequenceType.NO_SEQUENCE) -> InputType:
    """A list or array of `dim` numbers. An array of rank 2 or 3 is an image of any size.

    Also called `dense_array`.
    """
    return InputType(dim, seq_type, DataType.Dense)


def dense_vector_sequence(dim: int) -> InputType:
    """A list of `dense_vector` elements."""
    return dense_vector(dim, SequenceType.SEQUENCE)


def dense_vector_sub_sequence(dim: int) -> InputType:
    """A list of lists of `dense_vector` elements."""
    return dense_vector(dim, SequenceType.SUB_SEQUENCE)


def sparse_binary_vector(dim: int, seq_type: int = SequenceType.NO_SEQUENCE) -> InputType:
    """A vector of `dim` zeros and ones, given as the list of the indices of its ones.

    Also called `sparse_non_value_slot`.
    """
    return InputType(dim, seq_type, DataType.SparseNonValue)


def sparse_binary_vector_sequence(dim: int) -> InputType:
    """A list of `sparse_binary_vector` elements."""
    return sparse_binary_vector(dim, SequenceType.SEQUENCE)


def sparse_binary_vector_sub_sequence(dim: int) -> InputType:
    """A list of lists of `sparse_binary_vector` elements."""
    return sparse_binary_vector(dim, SequenceType.SUB_SEQUENCE)


def sparse_float_vector(dim: int, seq_type: int = SequenceType.NO_SEQUENCE) -> InputType:
    """A vector of `dim` numbers, given as the (index, value) pairs of those that are not zero.

    Also called `sparse_vector` and `sparse_value_slot`.
    """
    return InputType(dim, seq_type, DataType.SparseValue)


def sparse_float_vector_sequence(dim: int) -> InputType:
    """A list of `sparse_float_vector` elements. Also called `sparse_vector_sequence`."""
    return sparse_float_vector(dim, SequenceType.SEQUENCE)


def sparse_float_vector_sub_sequence(dim: int) -> InputType:
    """A list of lists of `sparse_float_vector` elements.

    Also called `sparse_vector_sub_sequence`.
    """
    return sparse_float_vector(dim, SequenceType.SUB_SEQUENCE)


def integer_value(value_range: int, seq_type: int = SequenceType.NO_SEQUENCE) -> InputType:
    """An id from 0 to `value_range` - 1, such as a word or a class."""
    return InputType(value_range, seq_type, DataType.Index)


def integer_value_sequence(value_range: int) -> InputType:
    """A list of `integer_value` elements."""
    return integer_value(value_range, SequenceType.SEQUENCE)


def integer_value_sub_sequence(dim: int) -> InputType:
    """A list of lists of `integer_value` elements."""
    return integer_value(dim, SequenceType.SUB_SEQUENCE)


dense_array = dense_vector
sparse_non_value_slot = sparse_binary_vector
sparse_value_slot = sparse_float_vector
sparse_vector = sparse_float_vector
sparse_vector_sequence = sparse_float_vector_sequence
sparse_vector_sub_sequence = sparse_float_vector_sub_sequence
