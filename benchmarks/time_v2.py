"""Time one workload through the v2 API: time_v2.py MODULE WORKLOAD_JSON.

The clock covers all that a user waits for, the conversion of Python samples included.
"""

import importlib
import json
import sys
import time

import workloads

paddle = importlib.import_module(sys.argv[1] if __name__ == "__main__" else "sampan")
layer, act, nets, types = paddle.layer, paddle.activation, paddle.networks, paddle.data_type


def embedded(name, w, **options):
    ids = layer.data(name=name, type=types.integer_value_sequence(w["vocab"]))
    return layer.embedding(input=ids, size=w["embed"], **options)


def classify(features, classes):
    scores = layer.fc(input=features, size=classes, act=act.Softmax())
    label = layer.data(name="label", type=types.integer_value(classes))
    return layer.classification_cost(input=scores, label=label)


def gru(x, size, reverse=False):
    gates = layer.fc(input=x, size=3 * size, act=act.Linear(), bias_attr=False)
    return layer.grumemory(input=gates, reverse=reverse)


def conv_bn(x, filters, size, stride, groups=1, channels=None, relu=True):
    x = layer.img_conv(
        input=x,
        num_channels=channels,
        num_filters=filters,
        filter_size=size,
        stride=stride,
        padding=size // 2,
        groups=groups,
        act=act.Linear(),
        bias_attr=False,
    )
    return layer.batch_norm(input=x, act=act.Relu() if relu else act.Linear())


def image(w):
    return layer.data(name="image", type=types.dense_vector(3 * w["side"] ** 2))


def lstm(w):
    x = embedded("words", w)
    for _ in range(2):
        x = nets.simple_lstm(input=x, size=w["hidden"])
    return classify(layer.last_seq(input=x), 2), ["words", "label"]


def cell(w):
    """A minimal gated unit: a cell that no library has a fused kernel for."""
    size = w["hidden"]

    def step(x):
        h = layer.memory(name="h", size=size)
        gate = layer.fc(input=[x, h], size=size, act=act.Sigmoid())
        new = layer.fc(input=[x, gate * h], size=size, act=act.Tanh())
        return layer.addto(name="h", input=(1 - gate) * h + gate * new)

    states = layer.recurrent_group(step=step, input=embedded("words", w))
    return classify(layer.last_seq(input=states), 2), ["words", "label"]


def tagger(w):
    x = embedded("words", w)
    both = [gru(x, w["hidden"]), gru(x, w["hidden"], reverse=True)]
    scores = layer.fc(input=both, size=w["tags"], act=act.Linear())
    tags = layer.data(name="tags", type=types.integer_value_sequence(w["tags"]))
    return layer.crf(input=scores, label=tags, size=w["tags"]), ["words", "tags"]


def seq2seq(w):
    size = w["hidden"]
    x = embedded("source", w)
    backward = gru(x, size, reverse=True)
    encoded = layer.concat(input=[gru(x, size), backward])
    keys = layer.fc(input=encoded, size=size, act=act.Linear(), bias_attr=False)
    boot = layer.fc(
        input=layer.first_seq(input=backward), size=size, act=act.Tanh(), bias_attr=False
    )

    def step(encoded, keys, word):
        h = layer.memory(name="decoder", size=size, boot_layer=boot)
        context = nets.simple_attention(
            encoded_sequence=encoded, encoded_proj=keys, decoder_state=h
        )
        gates = layer.fc(input=[context, word], size=3 * size, act=act.Linear(), bias_attr=False)
        h = layer.gru_step(name="decoder", input=gates, output_mem=h, size=size)
        return layer.fc(input=h, size=w["vocab"], act=act.Softmax())

    inputs = [
        layer.StaticInput(input=encoded),
        layer.StaticInput(input=keys),
        embedded("target", w),
    ]
    scores = layer.recurrent_group(step=step, input=inputs)
    label = layer.data(name="next", type=types.integer_value_sequence(w["vocab"]))
    return layer.classification_cost(input=scores, label=label), ["source", "target", "next"]


def transformer(w):
    x = embedded("words", {**w, "embed": w["hidden"]})
    x = layer.layer_norm(x + layer.position_embedding(x, 512))
    x = nets.transformer_encoder(x, w["layers"], w["heads"], 4 * w["hidden"], dropout=0.1)
    return classify(layer.first_seq(input=x), 2), ["words", "label"]


def ctr(w):
    rows = embedded("ids", w, param_attr=paddle.attr.Param(sparse_update=True, initial_std=0.01))
    bag = layer.pooling(input=rows, pooling_type=paddle.pooling.Sum())
    x = layer.concat(input=[bag, layer.data(name="dense", type=types.dense_vector(13))])
    for _ in range(2):
        x = layer.fc(input=x, size=w["hidden"], act=act.Relu())
    return classify(x, 2), ["ids", "dense", "label"]


def resnet(w):
    x = conv_bn(image(w), w["width"], 3, 1, channels=3)
    for stage in range(3):
        for block in range(3):
            filters, stride = w["width"] << stage, 2 if stage and not block else 1
            shortcut = conv_bn(x, filters, 1, 2, relu=False) if stride == 2 else x
            y = conv_bn(conv_bn(x, filters, 3, stride), filters, 3, 1, relu=False)
            x = layer.addto(input=[y, shortcut], act=act.Relu())
    x = layer.img_pool(input=x, pool_size=w["side"] // 4, stride=1, pool_type=paddle.pooling.Avg())
    return classify(x, 10), ["image", "label"]


def mobilenet(w):
    channels = w["width"]
    x = conv_bn(image(w), channels, 3, 2, channels=3)
    for multiple, stride in workloads.MOBILENET_BLOCKS:
        x = conv_bn(x, channels, 3, stride, groups=channels)
        channels = multiple * w["width"]
        x = conv_bn(x, channels, 1, 1)
    x = layer.img_pool(input=x, pool_size=w["side"] // 32, stride=1, pool_type=paddle.pooling.Avg())
    return classify(x, 10), ["image", "label"]


def optimizer(w):
    if "side" in w:
        return paddle.optimizer.Momentum(momentum=0.9, learning_rate=0.01 / w["batch"])
    if w["model"] == "ctr":
        return paddle.optimizer.AdaGrad(learning_rate=0.01)
    if w["model"] == "transformer":
        return paddle.optimizer.AdamW(learning_rate=1e-4)
    return paddle.optimizer.Adam(learning_rate=1e-3)


def main():
    w = json.loads(sys.argv[2])
    paddle.init(use_gpu=False, trainer_count=w.get("trainer_count", 1))
    cost, feeding = globals()[w["model"]](w)
    parameters = paddle.parameters.create(cost)
    trainer = paddle.trainer.SGD(cost=cost, parameters=parameters, update_equation=optimizer(w))
    batches, costs = workloads.batches(w), []

    def on_event(event):
        if isinstance(event, paddle.event.EndIteration):
            costs.append(float(event.cost))

    # A first pass warms up, so that no prefetching of timed batches happens off the clock.
    feeding = {name: column for column, name in enumerate(feeding)}
    for part in (batches[: workloads.WARM_UP], batches[workloads.WARM_UP :]):
        start = time.time()
        trainer.train(
            reader=lambda part=part: iter(part),
            num_passes=1,
            event_handler=on_event,
            feeding=feeding,
        )
    seconds = time.time() - start
    if len(costs) != len(batches) or not all(0 < c < 1e6 for c in costs):
        sys.exit(f"bad costs: {costs!r}")
    print(json.dumps({"v2": seconds / w["steps"]}))


if __name__ == "__main__":
    main()
