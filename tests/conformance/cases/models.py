"""Tiny versions of the networks that people trained with this API."""

from conformance.feed import OTHER_SEQ, SEQ, Layout
from conformance.harness import Case


def _classify(paddle, feed, features, classes, **options):
    scores = paddle.layer.fc(input=features, size=classes, act=paddle.activation.Softmax())
    cost = paddle.layer.classification_cost(input=scores, label=feed.ids("label", classes))
    return Case(scores, cost=cost, **options)


def _conv_bn(paddle, x, filters, filter_size, act=None, **options):
    options.setdefault("padding", (filter_size - 1) // 2)
    conv = paddle.layer.img_conv(
        input=x,
        num_filters=filters,
        filter_size=filter_size,
        act=paddle.activation.Linear(),
        bias_attr=False,
        **options,
    )
    return paddle.layer.batch_norm(input=conv, act=act or paddle.activation.Relu())


def _global_average(paddle, x, height, width):
    kind = paddle.pooling.Avg()
    return paddle.layer.img_pool(input=x, pool_size=width, pool_size_y=height, pool_type=kind)


def _heavy_momentum(paddle):
    decay = paddle.optimizer.L2Regularization(rate=0.01)
    return paddle.optimizer.Momentum(momentum=0.9, learning_rate=0.01, regularization=decay)


def stacked_lstm_sentiment(paddle, feed):
    linear, relu = paddle.activation.Linear(), paddle.activation.Relu()
    pair = [feed.words("words", 13, 4)]
    for depth in range(3):
        gates = paddle.layer.fc(input=pair, size=4 * 2, act=linear)
        pair = [gates, paddle.layer.lstmemory(input=gates, act=relu, reverse=depth % 2 == 1)]
    pooled = [paddle.layer.pooling(input=x, pooling_type=paddle.pooling.Max()) for x in pair]
    return _classify(paddle, feed, pooled, 2, optimizer=_heavy_momentum(paddle), passes=2)


def text_cnn(paddle, feed):
    words = feed.words("words", 31, 4, Layout((2, 9)))
    windows = [
        paddle.networks.sequence_conv_pool(input=words, context_len=length, hidden_size=3)
        for length in (3, 4)
    ]
    optimizer = paddle.optimizer.Adam(learning_rate=0.01)
    return _classify(paddle, feed, windows, 2, optimizer=optimizer, passes=2)


def word_ngram(paddle, feed):
    table = paddle.attr.Param(name="table")
    context = [
        paddle.layer.embedding(input=feed.ids(f"word{i}", 9), size=3, param_attr=table)
        for i in range(4)
    ]
    hidden = paddle.layer.fc(
        input=paddle.layer.concat(input=context), size=5, act=paddle.activation.Sigmoid()
    )
    return _classify(paddle, feed, hidden, 9, optimizer=paddle.optimizer.AdaGrad(), passes=2)


def deep_bidirectional_tagger(paddle, feed):
    def combine(layers, size):
        projections = [paddle.layer.full_matrix_projection(input=x) for x in layers]
        return paddle.layer.mixed(size=size, input=projections, bias_attr=True)

    tags = 5
    frozen = paddle.attr.Param(name="pretrained", is_static=True)
    pair = [
        paddle.layer.embedding(input=feed.ids(name, 11, SEQ), size=3, param_attr=frozen)
        for name in ("word", "predicate")
    ] + [feed.words("mark", 2, 2)]
    for depth in range(3):
        gates = combine(pair, 4 * 2)
        lstm = paddle.layer.lstmemory(
            input=gates,
            act=paddle.activation.Relu(),
            state_act=paddle.activation.Sigmoid(),
            reverse=depth % 2 == 1,
        )
        pair = [gates, lstm]
    scores, label = combine(pair, tags), feed.ids("label", tags, SEQ)
    shared = {
        "input": scores,
        "label": label,
        "size": tags,
        "param_attr": paddle.attr.Param(name="crf"),
    }
    cost, path = paddle.layer.crf(**shared), paddle.layer.crf_decoding(**shared)
    paddle.evaluator.sum(name="token_errors", input=path)
    paddle.evaluator.chunk(
        name="chunks", input=path, label=label, chunk_scheme="IOB", num_chunk_types=2
    )
    optimizer = _heavy_momentum(paddle)
    return Case(path, cost=cost, extra_layers=path, fields=["id"], optimizer=optimizer)


def attention_translator(paddle, feed):
    size, vocabulary = 3, 7
    source = feed.words("source", 9, 3)
    forward = paddle.networks.simple_gru(input=source, size=size)
    backward = paddle.networks.simple_gru(input=source, size=size, reverse=True)
    encoded = paddle.layer.concat(input=[forward, backward])
    keys = paddle.layer.fc(input=encoded, size=size, act=paddle.activation.Linear())
    boot = paddle.layer.fc(input=paddle.layer.first_seq(input=backward), size=size)

    def step(encoded, keys, word):
        previous = paddle.layer.memory(name="decoder", size=size, boot_layer=boot)
        context = paddle.networks.simple_attention(
            encoded_sequence=encoded, encoded_proj=keys, decoder_state=previous
        )
        gates = paddle.layer.fc(
            input=[context, word], size=3 * size, act=paddle.activation.Linear(), bias_attr=False
        )
        state = paddle.layer.gru_step(name="decoder", input=gates, output_mem=previous, size=size)
        return paddle.layer.fc(input=state, size=vocabulary, act=paddle.activation.Softmax())

    inputs = [paddle.layer.StaticInput(input=x, is_seq=True) for x in (encoded, keys)]
    inputs.append(feed.words("target", vocabulary, 3, OTHER_SEQ))
    scores = paddle.layer.recurrent_group(step=step, input=inputs)
    following = feed.ids("following", vocabulary, OTHER_SEQ)
    cost = paddle.layer.classification_cost(input=scores, label=following)
    return Case(scores, cost=cost, ranges=[("*", -0.9, 0.9)])


def two_tower_recommender(paddle, feed):
    def field(name, count):
        embedded = paddle.layer.embedding(input=feed.ids(name, count), size=3)
        return paddle.layer.fc(input=embedded, size=2)

    user = paddle.layer.fc(input=[field("user", 7), field("age", 3)], size=4)
    genres = paddle.layer.fc(input=feed.sparse_binary("genres", 6), size=2)
    title = paddle.networks.sequence_conv_pool(
        input=feed.words("title", 11, 2), context_len=3, hidden_size=2
    )
    item = paddle.layer.fc(input=[field("item", 8), genres, title], size=4)
    rating = paddle.layer.cos_sim(a=user, b=item, scale=5)
    target = feed.dense("rating", 1, low=-5.0, high=5.0)
    cost = paddle.layer.square_error_cost(input=rating, label=target)
    return Case(rating, cost=cost, optimizer=paddle.optimizer.Adam(learning_rate=0.01))


def resnet(paddle, feed):
    linear, relu = paddle.activation.Linear(), paddle.activation.Relu()

    def block(x, filters, stride):
        inner = _conv_bn(paddle, x, filters, 3, stride=stride)
        inner = _conv_bn(paddle, inner, filters, 3, act=linear)
        shortcut = x if stride == 1 else _conv_bn(paddle, x, filters, 1, act=linear, stride=stride)
        return paddle.layer.addto(input=[inner, shortcut], act=relu)

    stem = _conv_bn(paddle, feed.image("image", 3, 6, 8), 3, 3, num_channels=3)
    features = _global_average(paddle, block(block(stem, 3, 1), 4, 2), 3, 4)
    return _classify(paddle, feed, features, 3, optimizer=_heavy_momentum(paddle))


def mobilenet(paddle, feed):
    x = _conv_bn(paddle, feed.image("image", 3, 9, 11), 4, 3, num_channels=3, stride=2)
    for channels, filters, stride in ((4, 6, 1), (6, 8, 2)):
        x = _conv_bn(paddle, x, channels, 3, groups=channels, stride=stride, layer_type="exconv")
        x = _conv_bn(paddle, x, filters, 1)
    features = _global_average(paddle, x, 3, 3)
    return _classify(paddle, feed, features, 3, optimizer=_heavy_momentum(paddle))


def speech_recogniser(paddle, feed):
    """Shaped like DeepSpeech2. The mask zeroes each spectrogram's padding frames."""
    bins, frames, letters, size = 7, 16, 3, 3

    def padding(sample):
        return [1, 2, 1, 4, int(sample.rng.randint(6, 9)), 8]

    brelu = paddle.activation.BRelu()
    audio = feed.image("audio", 1, bins, frames)
    x = _conv_bn(paddle, audio, 2, 3, act=brelu, num_channels=1, stride=2)
    mask = feed.column("mask", paddle.data_type.dense_vector(6), padding)
    x = paddle.layer.scale_sub_region(input=x, indices=mask, value=0.0)
    x = paddle.layer.block_expand(
        input=x, num_channels=2, block_x=1, block_y=4, stride_x=1, stride_y=1
    )

    def direction(reverse):
        linear = paddle.activation.Linear()
        gates = paddle.layer.fc(input=x, size=3 * size, act=linear, bias_attr=False)
        gates = paddle.layer.batch_norm(input=gates, act=linear)
        return paddle.layer.grumemory(input=gates, act=paddle.activation.Relu(), reverse=reverse)

    both = paddle.layer.concat(input=[direction(False), direction(True)])
    scores = paddle.layer.fc(input=both, size=letters + 1, act=paddle.activation.Linear())
    text = feed.ids("text", letters, Layout((1, 3)))
    cost = paddle.layer.warp_ctc(
        input=scores, label=text, size=letters + 1, blank=letters, norm_by_times=True
    )
    return Case(scores, cost=cost, optimizer=_heavy_momentum(paddle))


def text_line_reader(paddle, feed):
    """Shaped like a CRNN: convolutions, columns as steps, two GRUs and CTC."""
    letters = 4
    x = paddle.networks.img_conv_group(
        input=feed.image("line", 1, 4, 14),
        num_channels=1,
        conv_num_filter=[2, 3],
        conv_with_batchnorm=True,
        pool_size=2,
        pool_stride=2,
    )
    columns = paddle.layer.block_expand(
        input=x, num_channels=3, block_x=1, block_y=2, stride_x=1, stride_y=1
    )
    both = [paddle.networks.simple_gru(input=columns, size=2, reverse=r) for r in (False, True)]
    scores = paddle.layer.fc(input=both, size=letters + 1, act=paddle.activation.Softmax())
    text = feed.ids("text", letters, Layout((1, 3)))
    paddle.evaluator.ctc_error(name="edits", input=scores, label=text)
    cost = paddle.layer.ctc(input=scores, label=text, size=letters + 1)
    return Case(scores, cost=cost, optimizer=_heavy_momentum(paddle))
