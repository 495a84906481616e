"""What speech and text recognition share: pictures of any width that are read as label strings.

A sample is a [height][width] array and a list of labels.
"""

import math
import random

import numpy as np

import sampan as paddle
from sampan import activation, data_type, layer


class Recognizer:
    """Convolutions, bidirectional GRUs and CTC, as in DeepSpeech2.

    `convolutions` lists each one's filter and stride, as (height, width) pairs of odd filters.
    """

    def __init__(self, height, labels, convolutions, filters, size, depth):
        self.height, self.labels, self.filters = height, labels, filters
        self.strides = [stride for _, stride in convolutions]
        # The declared size only tells the height: each batch has a width of its own.
        x = layer.data("picture", data_type.dense_vector(height * height))
        for i, (shape, stride) in enumerate(convolutions):
            x = self._convolve(x, shape[::-1], stride[::-1], channels=filters if i else 1)
            padding = layer.data(f"padding{i}", data_type.dense_vector(6))
            x = layer.scale_sub_region(x, padding, 0.0)
        x = layer.block_expand(x, 1, x.height, 1, 1, num_channels=filters)
        number = data_type.integer_value_sequence(2**31)
        first, count = layer.data("first_column", number), layer.data("columns", number)
        x = layer.sub_seq(x, first, count)
        for _ in range(depth):
            x = layer.concat([self._gru(x, size, reverse) for reverse in (False, True)])
        scores = layer.fc(x, labels + 1, act=activation.Linear())
        self.probabilities = layer.addto(scores, act=activation.Softmax())
        label = layer.data("label", data_type.integer_value_sequence(labels))
        self.cost = layer.warp_ctc(scores, label, labels + 1, blank=labels)

    def _convolve(self, x, shape, stride, channels):
        padding = tuple(side // 2 for side in shape)
        options = {"stride": stride, "padding": padding, "act": activation.Linear()}
        x = layer.img_conv(
            x, shape, self.filters, num_channels=channels, bias_attr=False, **options
        )
        return layer.batch_norm(x, act=activation.BRelu())

    @staticmethod
    def _gru(x, size, reverse):
        gates = layer.fc(x, 3 * size, act=activation.Linear(), bias_attr=False)
        return layer.grumemory(layer.batch_norm(gates, act=activation.Linear()), reverse=reverse)

    def padded(self, samples):
        """Return a batch whose pictures are equally wide. The recurrent layers see no padding."""
        # Every picture, the widest too, ends in padding at every stage.
        margin = math.prod(stride for _, stride in self.strides)
        widest = margin + max(picture.shape[1] for picture, _ in samples)
        batch = []
        for picture, labels in samples:
            (height, width), total, boxes = picture.shape, widest, []
            for down, across in self.strides:
                height, width, total = -(-height // down), -(-width // across), -(-total // across)
                boxes.append([1, self.filters, 1, height, width + 1, total])
            wide = np.pad(picture, ((0, 0), (0, widest - picture.shape[1])))
            batch.append((wide, *boxes, [0], [width], labels))
        return batch

    def reader(self, draw_samples, batch_size):
        """Batch samples of like width: narrowest first in the first pass, then in any order."""
        passes = iter(range(2**31))

        def batches():
            samples = sorted(draw_samples(), key=lambda sample: sample[0].shape[1])
            groups = list(paddle.batch(lambda: samples, batch_size)())
            if next(passes):
                random.shuffle(groups)
            return map(self.padded, groups)

        return batches

    def error(self, parameters, samples, decode=paddle.ctc.greedy):
        """Return the edits that would mend the decoded labels, per true label."""
        model = paddle.Model(self.probabilities, parameters)
        edits = 0
        for group in paddle.batch(lambda: samples, 32)():
            found = decode(model.predict(self.padded(group)))
            edits += sum(map(distance, found, (labels for _, labels in group)))
        return edits / sum(len(labels) for _, labels in samples)


def distance(a, b):
    """Return the fewest insertions, deletions and substitutions that turn a into b."""
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        above, row = row, [i]
        for j, y in enumerate(b):
            row.append(min(above[j] + (x != y), above[j + 1] + 1, row[j] + 1))
    return row[-1]
