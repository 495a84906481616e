"""Image classification by LeNet, VGG, ResNet or MobileNet.

The data holds the four IDX files of MNIST or Fashion-MNIST: train-images-idx3-ubyte,
train-labels-idx1-ubyte, and the same for t10k.
"""

import math
import struct

import numpy as np

import _common
import sampan as paddle
from sampan import activation, layer, networks


def read_idx(options, name, rank):
    path, content = _common.read_one(options, f"{name}[-.]idx{rank}-ubyte")
    start = 4 + 4 * rank
    if len(content) < start or content[:4] != bytes([0, 0, 8, rank]):
        raise paddle.DataError(f"{path} is not an IDX file of bytes with {rank} dimensions")
    shape = struct.unpack(f">{rank}I", content[4:start])
    if len(content) - start != math.prod(shape):
        raise paddle.DataError(f"{path} has {len(content) - start} numbers for the shape {shape}")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)


def read(options, part):
    images, labels = read_idx(options, f"{part}-images", 3), read_idx(options, f"{part}-labels", 1)
    if len(images) != len(labels):
        raise paddle.DataError(f"{part} has {len(images)} images, but {len(labels)} labels")
    if not images.size:
        raise paddle.DataError(f"{part} has no pixels: its shape is {images.shape}")
    return list(zip(images.astype(np.float32) / 255, labels.tolist(), strict=True))


def conv_bn(x, filters, side=3, stride=1, groups=1, act=None):
    options = {"stride": stride, "padding": side // 2, "groups": groups, "bias_attr": False}
    x = layer.img_conv(x, side, filters, act=activation.Linear(), **options)
    return layer.batch_norm(x, act=act or activation.Relu())


def average(x):
    return layer.img_pool(x, (x.width, x.height), pool_type=paddle.pooling.Avg())


def lenet(x, size):
    for filters in (size, 2 * size):
        x = networks.simple_img_conv_pool(x, 5, filters, 2, pool_stride=2, conv_padding=2)
    return layer.fc(x, 8 * size, act=activation.Relu())


def vgg(x, size):
    for filters in (size, 2 * size):
        x = layer.img_pool(conv_bn(conv_bn(x, filters), filters), 2, stride=2)
    return layer.dropout(layer.fc(x, 8 * size, act=activation.Relu()), 0.3)


def resnet(x, size):
    x = conv_bn(x, size)
    for filters, stride in ((size, 1), (2 * size, 2), (4 * size, 2)):
        linear = activation.Linear()
        shortcut = x if stride == 1 else conv_bn(x, filters, 1, stride, act=linear)
        residual = conv_bn(conv_bn(x, filters, stride=stride), filters, act=linear)
        x = layer.addto([residual, shortcut], act=activation.Relu())
    return average(x)


def mobilenet(x, size):
    x = conv_bn(x, size)
    for multiple, stride in ((2, 1), (4, 2), (4, 1), (8, 2), (8, 1)):
        x = conv_bn(x, x.num_filters, stride=stride, groups=x.num_filters)
        x = conv_bn(x, multiple * size, 1)
    return average(x)


NETWORKS = {network.__name__: network for network in (lenet, vgg, resnet, mobilenet)}


def main(options):
    (train, valid), test = _common.hold_out(read(options, "train"), 0.03), read(options, "t10k")
    height, width = train[0][0].shape
    if test[0][0].shape != (height, width):
        raise paddle.DataError(f"train's images are {height, width}, but t10k's {test[0][0].shape}")
    classes = 1 + max(label for _, label in train + valid + test)
    pixels = paddle.data_type.dense_vector(height * width)
    image = layer.data("image", pixels, height=height, width=width)
    features = NETWORKS[options.network](image, options.size)
    scores = layer.fc(features, classes, act=activation.Softmax())
    label = layer.data("label", paddle.data_type.integer_value(classes))
    cost = layer.classification_cost(scores, label)

    def accuracy(trainer, samples=valid):
        metrics = trainer.test(_common.batches(samples, 100)).metrics
        return {"accuracy": 1 - metrics["classification_error_evaluator"]}

    parameters = paddle.parameters.create(cost)
    trainer = _common.train(
        cost, parameters, train, accuracy, passes=options.passes, batch_size=64, rate=0.003
    )
    _common.save(options, scores, parameters, {})
    _common.print_test(accuracy(trainer, test))


def generate(folder):
    """Write noisy 6 x 6 images that show a row, a column or nothing."""
    random = np.random.default_rng(0)
    for part, count in (("train", 1000), ("t10k", 100)):
        images = random.integers(0, 80, (count, 6, 6), np.uint8)
        labels = random.integers(0, 3, count, np.uint8)
        for image, label, place in zip(images, labels, random.integers(0, 6, count), strict=True):
            if label:
                (image if label == 1 else image.T)[place] = 255
        for name, array in (("images", images), ("labels", labels)):
            header = struct.pack(f">I{array.ndim}I", 0x800 + array.ndim, *array.shape)
            (folder / f"{part}-{name}-idx{array.ndim}-ubyte").write_bytes(header + array.tobytes())


if __name__ == "__main__":
    parser = _common.command_line(__doc__, passes=4, size=16, saves=True)
    parser.add_argument("--network", choices=NETWORKS, default="vgg", help="default: %(default)s")
    _common.run(main, parser, generate)
