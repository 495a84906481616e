"""Random stacks of layers of every family, with little regard for what fits on what."""

from engine_case import loss_of
from layer_recipes import RECIPES
from sampan import activation, attr, data_type, layer, networks, pooling

ACTIVATIONS = (activation.Tanh, activation.Linear, activation.Sigmoid, activation.Softmax)
ODD_COUNTS = (0, -1, 50, 2.5, 2**40, 2**62, 2**64)


class RandomStack:
    """`outputs` and `costs` on data that `case` holds. Making one may raise a `sampan.Error`."""

    def __init__(self, case, random):
        self._case, self._random = case, random
        self._samples = random.choice([1, 2, 3, 7])
        self._usual_shape = self._any_shape()
        families = [self._rows, self._sequences, self._groups, self._images, self._volumes]
        family = random.choices(families, [3, 3, 3, 5, 1])[0]
        first = {self._groups: self._words, self._images: self._image, self._volumes: self._volume}
        x = first.get(family, self._input)()
        for _ in range(random.randint(1, 3)):
            x = random.choice((family if self._chance(0.85) else random.choice(families))(x))()
        self.outputs, self.costs = [x], [random.choice(self._costs(x))()]

    def _chance(self, probability):
        return self._random.random() < probability

    def _one_of(self, *choices):
        return self._random.choice(choices)

    def _count(self, most=4):
        """A small number, which now and then makes no sense."""
        return self._one_of(*ODD_COUNTS) if self._chance(0.04) else self._random.randint(1, most)

    def _act(self):
        return self._one_of(*ACTIVATIONS)()

    def _lengths(self, count):
        return [self._random.randint(0, 5) for _ in range(count)]

    def _any_shape(self):
        steps = self._lengths(self._samples)
        return self._one_of([None] * self._samples, *[steps] * 4, list(map(self._lengths, steps)))

    def _shape(self):
        return self._usual_shape if self._chance(0.93) else self._any_shape()

    def _values(self, width):
        return self._case.values(width if self._chance(0.95) else width + 1, self._shape())

    def _ids(self, count):
        return self._case.ids(count if self._chance(0.9) else count + 3, self._shape())

    def _input(self):
        width, table = self._one_of(1, 2, 4, 12, 17, 64), attr.Param(sparse_update=True)
        return self._one_of(
            lambda: self._values(width),
            lambda: self._case.data(width, self._shape()),
            lambda: layer.embedding(self._ids(9), width, param_attr=self._one_of(None, table)),
            lambda: layer.fc(self._case.sparse(9, self._shape(), self._chance(0.5)), width),
            lambda: self._one_of(self._case.sparse, self._case.ids)(width, self._shape()),
        )()

    def _words(self):
        """An embedding, of widths on both sides of the one from which passes treat it apart."""
        if self._chance(0.6):
            self._usual_shape = [self._lengths(n) for n in self._lengths(self._samples)]
        return layer.embedding(self._ids(9), self._one_of(4, 64, 64))

    def _picture(self, channels, **extent):
        self._usual_shape = self._usual_shape if self._chance(0.1) else [None] * self._samples
        for length in extent.values():
            channels *= length
        return self._case.data(channels, self._usual_shape, **extent)

    def _image(self):
        channels = self._one_of(1, 2, 3, 8)
        height, width = (self._random.randint(1, 11) for _ in range(2))
        if self._chance(0.3):  # its size comes with the batch
            self._usual_shape = [None] * self._samples
            images = self._case.random.uniform(-1, 1, (self._samples, channels, height, width))
            x = self._case.given(data_type.dense_array(channels * 36), list(images))
        else:
            x = self._picture(channels, height=height, width=width)
        return layer.img_conv(
            x, 1, self._one_of(1, 2, 4, 8, 18), num_channels=channels, act=self._act()
        )

    def _volume(self):
        x = self._picture(
            2, **{k: self._random.randint(1, 5) for k in ("depth", "height", "width")}
        )
        return layer.img_conv3d(x, 1, 2, num_channels=2, act=activation.Tanh())

    def _rows(self, x):
        n, size = self._count, x.size or 1
        recipe = self._one_of(*RECIPES.values())

        def from_recipe():
            first, *others = recipe.widths
            fitted = layer.fc(x, first, activation.Sigmoid()) if self._chance(0.8) else x
            return recipe.build(fitted, *map(self._values, others))

        return [
            *[from_recipe] * 6,
            lambda: layer.fc([x, self._input()], n(40), self._act()),
            lambda: layer.addto([x, self._values(size)], self._act()),
            lambda: layer.concat([x, self._input()], self._act()),
            lambda: layer.dot_prod(x, self._values(size)),
            lambda: layer.scaling(x, self._values(1)),
            lambda: layer.interpolation([x, self._values(size)], self._values(1)),
            lambda: layer.multiplex([self._ids(2), x, self._values(size)]),
            lambda: layer.mixed(input=layer.slice_projection(x, [(n() - 1, n(6))])),
            lambda: layer.mixed(input=layer.identity_projection(x, n() - 1, n())),
            lambda: layer.selective_fc(x, 5, self._case.sparse(5, self._shape(), True)),
            lambda: layer.repeat(x, n(), self._chance(0.5)),
            lambda: layer.resize(x, n()),
            lambda: layer.trans(x),
            lambda: layer.clip(x, -0.5, 0.5),
            lambda: layer.dropout(x, 0.3, upscale=self._chance(0.5)),
            lambda: layer.batch_norm(x, self._act(), epsilon=0.5),
        ]

    def _sequences(self, x):
        n, back = self._count, self._chance(0.5)
        kind = self._one_of(pooling.Max, pooling.Avg, pooling.Sum, pooling.SquareRootN)()
        how = self._one_of({}, {}, {"stride": n()}, {"agg_level": "seq"})

        def positions(width):
            column = self._case.random.choice([-1, 0, 0, 0, 0, 1], (self._samples, width))
            return self._case.given(data_type.dense_vector(width), list(column))

        def position():
            return self._case.ids(3, [1] * self._samples)

        def attend():
            relative = self._one_of({}, {"relative_buckets": 4, "relative_distance": n() + 1})
            return layer.self_attention(x, n(2), back, self._one_of(0, 0.3), **relative)

        def encode():
            first = self._chance(0.5)
            return networks.transformer_encoder(x, 1, n(2), n(20), None, 0.2, back, first, 0.5)

        return [
            attend,
            encode,
            lambda: layer.first_seq(self._one_of(attend, encode)(), **how),
            lambda: x + layer.position_embedding(x, n() + 3, n() - 1),
            lambda: layer.pooling(x, kind, **how),
            lambda: self._one_of(layer.first_seq, layer.last_seq)(x, **how),
            lambda: layer.expand(layer.pooling(x), self._input()),
            lambda: layer.expand(x, self._input(), expand_level=self._one_of("seq", "non-seq")),
            lambda: layer.seq_concat(x, self._values(x.size or 1)),
            lambda: layer.seq_reshape(x, n()),
            lambda: layer.seq_slice(x, positions(2), self._one_of(None, positions(2))),
            lambda: layer.sub_seq(x, position(), position()),
            lambda: layer.sub_nested_seq(x, positions(2)),
            lambda: layer.kmax_seq_score(layer.fc(x, 1), beam_size=n()),
            lambda: layer.row_conv(x, n()),
            lambda: layer.mixed(input=layer.context_projection(x, n(), n() - 3, back)),
            lambda: layer.fc(x, 1, activation.SequenceSoftmax()),
            lambda: layer.recurrent(x, reverse=back),
            lambda: layer.grumemory(layer.fc(x, 3 * n(20)), reverse=back),
            lambda: layer.lstmemory(layer.fc(x, 4 * n(20)), reverse=back),
            lambda: layer.recurrent_group(lambda row: self._one_of(*self._rows(row))(), x, back),
        ]

    def _groups(self, x):
        """Groups whose steps work on sequences: the parts of `x`, or the whole of it."""
        name = f"state{self._random.getrandbits(32)}"

        def summary(sequence):
            if self._chance(0.7):
                sequence = layer.fc(sequence, 3)
            if self._chance(0.6):
                sequence = self._one_of(*self._sequences(sequence), *self._rows(sequence))()
            return layer.pooling(sequence, self._one_of(pooling.Max, pooling.Avg, pooling.Sum)())

        def over_parts(part):
            summaries = [summary(part) for _ in range(self._one_of(1, 2))]
            return layer.fc([*summaries, layer.memory(name, 3)], 3, name=name)

        def attending(row, whole):
            state = layer.memory(name, 3)
            keys = whole if self._chance(0.5) else layer.fc(whole, x.size or 1)
            query = layer.expand(layer.fc(state, x.size or 1), self._one_of(whole, keys))
            scores = self._one_of(
                lambda: layer.fc(layer.addto([keys, query], activation.Tanh()), 1),
                lambda: layer.dot_prod(keys, query),
            )()
            weights = layer.addto(scores, self._one_of(activation.SequenceSoftmax(), self._act()))
            context = layer.pooling(layer.scaling(whole, weights), pooling.Sum())
            return layer.fc([row, context, summary(self._one_of(scores, weights))], 3, name=name)

        def steps():
            return self._case.values(2, self._lengths(self._samples))

        return [
            *[lambda: layer.recurrent_group(over_parts, layer.SubsequenceInput(x))] * 2,
            lambda: layer.recurrent_group(attending, [steps(), layer.StaticInput(x)]),
            self._one_of(*self._rows(x)),
        ]

    def _images(self, x):
        n = self._count
        kind = self._one_of(pooling.Max, pooling.Avg)()

        def window():
            names = ("stride", "stride_y"), ("padding", "padding_y")
            return {k: n(2) for k in names[0]} | {k: n(3) - 1 for k in names[1]}

        def convolution():
            return layer.img_conv(
                x,
                n(),
                self._one_of(2, 4, 8, 18),
                act=self._act(),
                groups=self._one_of(1, 1, 2, x.num_filters or 1),
                shared_biases=self._chance(0.8),
                filter_size_y=n(),
                trans=self._chance(0.3),
                dilation=self._one_of(1, 1, 2),
                **window(),
            )

        def region():
            bounds = [[1, self._one_of(1, 1, 2)] * 3 for _ in range(self._samples)]
            return layer.scale_sub_region(
                x, self._case.given(data_type.dense_vector(6), bounds), 2.0
            )

        return [
            *[convolution] * 4,
            lambda: layer.img_conv(x, 3, 8, act=self._act(), padding=n(3) - 1),
            lambda: layer.mixed(input=layer.conv_projection(x, n(), n(), **window())),
            lambda: layer.img_pool(x, n(), pool_type=kind, ceil_mode=self._chance(0.5), **window()),
            lambda: layer.batch_norm(x, self._one_of(activation.Relu(), self._act()), epsilon=0.5),
            lambda: layer.addto([x, self._image()], self._act()),
            lambda: layer.concat([x, x]),
            lambda: layer.img_cmrnorm(x, n(5)),
            lambda: layer.cross_channel_norm(x),
            lambda: layer.maxout(x, n(2) + 1),
            lambda: layer.spp(x, pool_type=kind, pyramid_height=n(3)),
            lambda: layer.bilinear_interp(x, n(9), n(9)),
            lambda: layer.pad(x, *([n(2) - 1, n(2) - 1] for _ in range(3))),
            lambda: layer.crop(x, [n(2) - 1, n(2) - 1], shape=[1, x.num_filters, n(), n()]),
            lambda: layer.block_expand(x, n(), n(), n(2), n(2), n(2) - 1, n(2) - 1),
            lambda: layer.rotate(x, x.height or 1, x.width or 1),
            lambda: layer.switch_order(x, reshape_axis=n(3)),
            lambda: layer.prelu(x, channel_shared=self._chance(0.5)),
            lambda: layer.roi_pool(x, self._case.data(5, self._shape(), 0, 1.2), n(), n(), n(9)),
            region,
        ]

    def _volumes(self, x):
        n, kind = self._count, self._one_of(pooling.Max, pooling.Avg)()
        window = {"stride": n(2), "padding": n(2) - 1}
        return [
            lambda: layer.img_conv3d(x, n(3), 2, trans=self._chance(0.3), **window),
            lambda: layer.img_pool3d(x, n(3), pool_type=kind, **window),
            lambda: layer.batch_norm(x, self._act(), img3D=True, epsilon=0.5),
        ]

    def _costs(self, x):
        def scores(size, act=activation.Softmax):
            return layer.fc(x, size, act())

        def target(width):
            return self._case.data(width, self._shape(), 0, 1)

        return [
            *[lambda: loss_of(x)] * 12,
            lambda: layer.sum_cost(x),
            lambda: layer.classification_cost(scores(3), self._ids(3)),
            lambda: layer.cross_entropy_with_selfnorm_cost(scores(3), self._ids(3)),
            lambda: layer.square_error_cost(x, target(x.size or 1), target(1)),
            lambda: layer.smooth_l1_cost(x, target(x.size or 1)),
            lambda: layer.huber_classification_cost(scores(1, activation.Tanh), self._ids(2)),
            lambda: layer.rank_cost(scores(1, activation.Tanh), self._values(1), target(1)),
            lambda: layer.multi_binary_label_cross_entropy_cost(
                scores(4, activation.Sigmoid), self._case.sparse(4, self._shape(), True)
            ),
            lambda: layer.hsigmoid(x, self._ids(5), 5),
            lambda: layer.nce(x, self._ids(5), 5, num_neg_samples=self._count()),
            lambda: layer.crf(scores(3), self._ids(3)),
            lambda: layer.ctc(scores(4), self._ids(3), 4),
            lambda: layer.warp_ctc(scores(4, activation.Linear), self._ids(3), 4, blank=3),
        ]
