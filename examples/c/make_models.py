"""Write the small, untrained models that the C and C++ examples load.

usage: python make_models.py FOLDER
"""

import gzip
import sys
from pathlib import Path

import sampan as paddle
from sampan import activation, data_type, layer
from sampan.utils.merge_model import merge_v2_model

WORDS = 10


def classes(x):
    return layer.fc(input=x, size=3, act=activation.Softmax())


def embedded(words_type=data_type.integer_value_sequence):
    words = layer.data(name="words", type=words_type(WORDS))
    return layer.embedding(input=words, size=8)


def dense():
    x = layer.data(name="x", type=data_type.dense_vector(4))
    return classes(layer.fc(name="hidden", input=x, size=5))


def sparse():
    return classes(layer.data(name="x", type=data_type.sparse_float_vector(1000)))


def sequence():
    return classes(layer.last_seq(input=paddle.networks.simple_lstm(input=embedded(), size=8)))


def nested():
    words = embedded(data_type.integer_value_sub_sequence)
    sentences = layer.pooling(input=words, agg_level=layer.AggregateLevel.TO_SEQUENCE)
    return classes(layer.pooling(input=sentences, pooling_type=paddle.pooling.Avg()))


def tags():
    return layer.crf_decoding(input=layer.fc(input=embedded(), size=4), size=4)


def generate():
    source = layer.pooling(input=embedded())

    def step(word):
        previous = layer.memory(name="state", size=8, boot_layer=source)
        state = layer.fc(name="state", input=[word, previous], size=8)
        return layer.fc(input=state, size=WORDS, act=activation.Softmax())

    word = layer.GeneratedInput(size=WORDS, embedding_name="target", embedding_size=8)
    return layer.beam_search(step, [word], bos_id=0, eos_id=1, beam_size=3, max_length=5)


def image():
    pixels = layer.data(name="pixels", type=data_type.dense_vector(64))
    maps = layer.img_conv(input=pixels, num_channels=1, num_filters=4, filter_size=3)
    return classes(layer.spp(input=maps, pyramid_height=2, pool_type=paddle.pooling.Max()))


def write_classic_files(output, parameters, stem):
    with gzip.open(f"{stem}.tar.gz", "wb") as archive:
        parameters.to_tar(archive)
    merge_v2_model(output, f"{stem}.tar.gz", f"{stem}.merged")

    Path(f"{stem}.json").write_bytes(paddle.topology.Topology(output).proto().SerializeToString())
    values = Path(f"{stem}-values")
    values.mkdir(exist_ok=True)
    for name in parameters:
        with open(values / name, "wb") as file:
            parameters.serialize(name, file)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for network in (dense, sparse, sequence, nested, tags, generate, image):
        with paddle.scope():
            output = network()
        parameters = paddle.parameters.create(output)
        paddle.Model(output, parameters).save(folder / f"{network.__name__}.sampan")
        if network is dense:
            write_classic_files(output, parameters, folder / "dense")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
