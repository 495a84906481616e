"""The detection layers and evaluator, against plain Python."""

import numpy as np
import pytest

import sampan as paddle
from engine_case import Case
from sampan import DataError, ModelError, NumericError, data_type, layer

CLASSES, PRIORS, VARIANCES = 3, 40, np.array([0.1, 0.1, 0.2, 0.2])


def random_boxes(random, count):
    corners = random.uniform(0, 0.6, (count, 2))
    return np.hstack([corners, corners + random.uniform(0.2, 0.4, (count, 2))])


def overlap(a, b):
    both = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0).prod()
    return both / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - both)


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)


class Scene(Case):
    def __init__(self, seed=0, counts=(3, 0, 1, 12)):
        super().__init__(seed)
        self.priors = random_boxes(self.random, PRIORS)
        self.offsets = self.random.normal(size=(len(counts), PRIORS, 4))
        self.logits = self.random.normal(size=(len(counts), PRIORS, CLASSES))
        self.labels = [
            np.c_[self.random.integers(1, CLASSES, size=n), random_boxes(self.random, n), [0] * n]
            for n in counts
        ]

    def run(self, function, **options):
        priors = np.c_[self.priors, np.tile(VARIANCES, (PRIORS, 1))]
        inputs = [
            self.given(data_type.dense_vector(rows[0].size), [row.ravel() for row in rows])
            for rows in (self.offsets, self.logits, [priors] * len(self.labels))
        ]
        if function is layer.multibox_loss:
            inputs.append(self.given(data_type.dense_vector_sequence(6), self.labels))
        y = function(*inputs, CLASSES, **options)
        return self.infer(y, self.parameters(y))[0]["value"].values


def centre_and_extent(box):
    return (box[:2] + box[2:]) / 2, box[2:] - box[:2]


def image_loss(priors, offsets, logits, labels):
    """Return the loss and the number of matches."""
    if not len(labels):
        return 0, 0
    overlaps = np.array([[overlap(prior, label[1:5]) for label in labels] for prior in priors])
    free, matches = overlaps.copy(), {}
    while free.max() > 1e-6:
        p, b = np.unravel_index(free.argmax(), free.shape)
        matches[p], free[p], free[:, b] = b, 0, 0
    matches = {p: row.argmax() for p, row in enumerate(overlaps) if row.max() >= 0.5} | matches
    scores = softmax(logits)
    negatives = [p for p in range(PRIORS) if p not in matches and overlaps[p].max() < 0.3]
    negatives.sort(key=lambda p: -scores[p, 1:].max())
    loss = -np.log(scores[negatives[: 2 * len(matches)], 0]).sum()
    for p, b in matches.items():
        (centre, extent), (true_centre, true_extent) = map(
            centre_and_extent, (priors[p], labels[b, 1:5])
        )
        wanted = np.r_[(true_centre - centre) / extent, np.log(true_extent / extent)] / VARIANCES
        errors = abs(offsets[p] - wanted)
        loss += np.where(errors < 1, errors**2 / 2, errors - 0.5).sum()
        loss -= np.log(scores[p, int(labels[b, 0])])
    return loss, len(matches)


@pytest.mark.parametrize("seed", range(3))
def test_multibox_loss(seed):
    scene = Scene(seed)
    scene.labels[0][1, 1:5] = scene.labels[0][0, 1:5]
    images = zip(scene.offsets, scene.logits, scene.labels, strict=True)
    loss, matches = np.sum([image_loss(scene.priors, *image) for image in images], 0)
    found = scene.run(layer.multibox_loss, neg_pos_ratio=2.9, neg_overlap=0.3)
    np.testing.assert_allclose(found, np.full((4, 1), loss / matches), 1e-5)


def test_a_batch_without_boxes_costs_nothing():
    assert Scene(counts=(0, 0)).run(layer.multibox_loss).tolist() == [[0], [0]]


@pytest.mark.parametrize(
    ("column", "number", "message"), [(0, 3, "class 3"), (0, 0.5, "class 0.5"), (3, -1, "box")]
)
def test_a_bad_true_box_is_refused(column, number, message):
    scene = Scene()
    scene.labels[2][0, column] = number
    with pytest.raises(DataError, match=f"sample 2: got the {message}"):
        scene.run(layer.multibox_loss)


@pytest.mark.parametrize("seed", range(3))
def test_detection_output(seed):
    scene, wanted = Scene(seed), []
    for image, (offsets, scores) in enumerate(
        zip(scene.offsets * VARIANCES, softmax(scene.logits), strict=True)
    ):
        kept = []
        for label in (0, 2):
            for p in np.argsort(-scores[:, label])[:10]:
                centre, extent = centre_and_extent(scene.priors[p])
                centre, half = centre + offsets[p, :2] * extent, np.exp(offsets[p, 2:]) * extent / 2
                box = np.r_[centre - half, centre + half]
                hidden = any(c == label and overlap(box, other) > 0.3 for _, c, other in kept)
                if scores[p, label] > 0.4 and not hidden:
                    kept.append((scores[p, label], label, box))
        best = sorted(sorted(kept, key=lambda d: -d[0])[:9], key=lambda d: d[1])
        wanted += [[image, label, score, *box.clip(0, 1)] for score, label, box in best]
    limits = {"nms_threshold": 0.3, "nms_top_k": 10, "keep_top_k": 9, "confidence_threshold": 0.4}
    found = scene.run(layer.detection_output, background_id=1, **limits)
    np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_no_detections_give_no_rows_but_nan_is_an_error():
    assert Scene().run(layer.detection_output, confidence_threshold=1).shape == (0, 7)
    case = Case()
    logits = layer.addto(case.data(2, low=-2, high=-1), paddle.activation.Sqrt())
    y = layer.detection_output(case.data(4), logits, case.data(8), 2)
    with pytest.raises(NumericError, match="sample 0 are NaN"):
        case.infer(y, case.parameters(y))


def test_default_boxes_follow_the_extent_of_the_batch():
    case = Case()
    data = case.given(data_type.dense_array(16), [np.ones((4, 8))] * 3)
    picture = layer.img_pool(data, 1, num_channels=1)
    y = layer.priorbox(layer.img_pool(picture, 4, stride=4), picture, [], VARIANCES.tolist(), [2])
    wanted = [[0.125, 0.25, 0.375, 0.75, *VARIANCES, 0.625, 0.25, 0.875, 0.75, *VARIANCES]]
    np.testing.assert_allclose(case.infer(y, case.parameters(y))[0]["value"].values, wanted)


def test_default_boxes_are_refused_in_a_group():
    case = Case()
    x = case.data(4, [2, 1], height=2, width=2)
    y = layer.recurrent_group(lambda x: layer.priorbox(x, x, [], [1] * 4, [1]), x)
    with pytest.raises(ModelError, match="outside any recurrent group"):
        case.infer(y, case.parameters(y))


LEFT, RIGHT = [0, 0, 0.4, 0.4], [0.5, 0.5, 1, 1]


def mean_precision(samples, **options):
    found = layer.data("found", data_type.dense_vector_sequence(7))
    label = layer.data("label", data_type.dense_vector_sequence(6))
    watch = paddle.evaluator.detection_map(found, label, name="map", **options)
    cost = layer.sum_cost(layer.fc(found, 1))
    trainer = paddle.trainer.SGD(
        cost, paddle.parameters.create(cost), paddle.optimizer.Adam(), watch
    )
    return trainer.test(paddle.batch(lambda: samples, 1)).metrics["map"]


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        # Right, a second claim, (difficult,) right.
        ({"ap_type": "Integral"}, (1 + 2 / 3) / 3),
        ({}, (4 + 3 * 2 / 3) / 11),
        ({"ap_type": "Integral", "evaluate_difficult": True}, (1 + 2 / 3 + 3 / 4) / 4),
    ],
)
def test_mean_average_precision_pools_the_batches(options, wanted):
    samples = [
        ([[0, 1, 0.6, *LEFT], [0, 2, 0.9, *LEFT]], [[1, *LEFT, 0], [1, *RIGHT, 0], [3, *LEFT, 0]]),
        (
            [[0, 1, 0.8, *LEFT], [0, 1, 0.9, *LEFT], [0, 1, 0.7, *RIGHT]],
            [[1, *LEFT, 0], [1, *RIGHT, 1]],
        ),
        ([], []),
    ]
    # Class 3 has a true box and no detection, so it halves the mean.
    assert mean_precision(samples, **options) == pytest.approx(100 * wanted / 2)


def test_a_detection_in_an_image_that_is_not_there_is_refused():
    with pytest.raises(DataError, match="an image from 0 to 0"):
        mean_precision([([[1, 1, 0.5, *LEFT]], [])])


def test_boxes_in_pixels_are_refused():
    scene = Scene(counts=(1,))
    scene.labels[0][:, 1:5] = [30, 40, 90, 120]
    with pytest.raises(DataError, match="divide pixels"):
        scene.run(layer.multibox_loss)


def test_a_model_numbers_detections_across_its_batches():
    image = layer.data("image", data_type.dense_vector(16), height=4, width=4)
    priors = layer.priorbox(image, image, [], list(VARIANCES), [2])
    offsets, logits = layer.img_conv(image, 1, 4), layer.img_conv(image, 1, CLASSES)
    found = layer.detection_output(offsets, logits, priors, CLASSES, keep_top_k=1)
    model = paddle.Model(found, paddle.parameters.create(found))
    assert model.predict({"image": np.zeros((5, 16))}, batch_size=2)[:, 0].tolist() == [
        0,
        1,
        2,
        3,
        4,
    ]
    assert len(model.predict([])) == 0


def test_a_model_keeps_regions_with_their_images():
    count = 5000  # more than a batch usually has
    image = layer.data("image", data_type.dense_vector(1), height=1, width=1)
    pooled = layer.roi_pool(image, layer.data("region", data_type.dense_vector(5)), 1, 1, 1.0)
    model = paddle.Model(pooled, paddle.parameters.create(pooled))
    assert (
        model.predict({"image": np.arange(count) + 1, "region": np.zeros((count, 5))}) == 1
    ).all()
