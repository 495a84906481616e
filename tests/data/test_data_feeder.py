import numpy as np
import pytest

import sampan as paddle
from sampan import data_type, layer
from sampan.data_feeder import DataFeeder

TYPES = [("point", data_type.dense_vector(2)), ("label", data_type.integer_value(3))]


def test_slots_follow_the_types_whatever_the_feeding():
    feeder = DataFeeder(TYPES, feeding={"label": 0, "point": 2})
    slots = feeder([(2, "unused", [1, 2]), (0, "unused", [3, 4])])
    assert len(feeder) == slots.getSlotNum() == slots.getBatchSize() == 2
    points, labels = slots.getSlotValue(0), slots.getSlotIds(1)
    assert points.copyToNumpyMat().tolist() == [[1, 2], [3, 4]]
    assert not points.isSparse()
    assert labels.getData() == list(labels) == [2, 0]
    assert labels.copyToNumpyArray().dtype == np.int32
    assert slots.getSlotIds(0) is slots.getSlotValue(1) is None
    assert slots.getSlotSequenceStartPositions(0) is None


def test_a_wide_sparse_input_stays_sparse_and_a_large_id_whole():
    types = [("x", data_type.sparse_float_vector(2**40)), ("id", data_type.integer_value(2**40))]
    slots = DataFeeder(types)(iter([([(2**39, 0.5)], 2**39)]))
    rows = slots.getSlotValue(0)
    assert (rows.isSparse(), rows.getHeight(), rows.getWidth()) == (True, 1, 2**40)
    assert slots.getSlotIds(1).copyToNumpyArray().tolist() == [2**39]


def test_both_levels_of_offsets_count_rows():
    types = [
        ("flat", data_type.integer_value_sequence(9)),
        ("nested", data_type.integer_value_sub_sequence(9)),
    ]
    slots = DataFeeder(types)([([1], [[1, 2], [3]]), ([], [[4, 5, 6]])])
    assert slots.getSlotSequenceStartPositions(0).getData() == [0, 1, 1]
    assert slots.getSlotSubSequenceStartPositions(0) is None
    assert slots.getSlotSequenceStartPositions(1).getData() == [0, 3, 6]
    assert slots.getSlotSubSequenceStartPositions(1).getData() == [0, 2, 3, 6]


def test_an_image_brings_its_size():
    slots = DataFeeder([("image", data_type.dense_vector(24))])([(np.zeros((2, 3, 4)),)])
    assert (slots.getSlotFrameHeight(), slots.getSlotFrameWidth()) == (3, 4)


def test_a_result_is_refilled_by_a_good_batch_only():
    label = layer.data("label", data_type.integer_value(3))
    feeder = paddle.data_feeder.DataFeeder(paddle.topology.Topology(label).data_type())
    slots = feeder.convert([(1,)])
    assert feeder.convert({"label": np.array([2, 2])}, slots) is slots
    with pytest.raises(paddle.DataError, match="'label': sample 1"):
        feeder.convert([(1,), ("cat",)], slots)
    assert slots.getSlotIds(0).getData() == [2, 2]
    assert layer.get_layer("label") is label


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DataFeeder(dict(TYPES)), "list of pairs"),
        (lambda: DataFeeder([]), "one or more"),
        (lambda: DataFeeder(TYPES * 2), "all different"),
        (lambda: DataFeeder(TYPES, ["point"]), "'label' is needed"),
        (lambda: DataFeeder(TYPES)([]), "no samples"),
        (lambda: DataFeeder(TYPES)([([1, 2], 0)], []), "argument is a list"),
        (lambda: DataFeeder(TYPES)([([1, 2], 0)]).getSlotIds(2), "no slot 2"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(paddle.Error, match=message):
        call()
