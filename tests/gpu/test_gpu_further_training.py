"""Accumulating, freezing and growing on a GPU give what they do on the CPU."""

import numpy as np
import pytest

import sampan as paddle
from sampan import data_type, layer

BATCHES = [[([1, 2], 0), ([3], 1), ([4], 2)], [([4], 1), ([0, 2], 3)], [([1], 4), ([3, 3], 0)]]


def build(rows, sparse):
    with paddle.scope():
        table = paddle.attr.Param("table", sparse_update=sparse, initial_std=1)
        words = layer.data("words", data_type.integer_value_sequence(rows))
        vectors = layer.embedding(words, 3, param_attr=table)
        items = layer.embedding(layer.data("item", data_type.integer_value(5)), 3, name="items")
        cost = layer.in_batch_softmax_cost(layer.pooling(vectors), items, layer.fc(items, 1))
        path = layer.crf_decoding(vectors, 3, first=[0, 1, 1], last=[1, 1, 0])
    values = paddle.parameters.create([cost, path])
    average = paddle.optimizer.ModelAverage(0.5, 3)
    rule = paddle.optimizer.AdaGrad(learning_rate=0.1, model_average=average)
    return paddle.trainer.SGD(cost, values, rule, accumulate=2, grow=True), values, path


@pytest.mark.usefixtures("all_gpus")
@pytest.mark.parametrize("sparse", [False, True])
def test_a_run_with_all_of_them(sparse, tmp_path):
    results = []
    for use_gpu in (True, False):
        paddle.init(use_gpu=use_gpu, seed=1)
        trainer, _, _ = build(5, sparse)
        trainer.train(lambda: BATCHES)
        trainer.step(BATCHES[0])
        trainer.save_checkpoint(tmp_path / "within")
        trainer.load_checkpoint(tmp_path / "within")
        trainer.freeze("_items.*")
        trainer.train(lambda: BATCHES)
        trainer.save_checkpoint(tmp_path / "between")
        trainer, values, path = build(7, sparse)
        trainer.load_checkpoint(tmp_path / "between")
        trainer.fit(lambda: [*BATCHES, [([6], 1), ([5], 2)]], lambda: BATCHES, 3)
        results.append((values, paddle.Model(path, values).predict([([0, 1, 6],), ([2],)])))
    (found, found_path), (expected, expected_path) = results
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-3, err_msg=name)
    assert found_path.to_lists() == expected_path.to_lists()
