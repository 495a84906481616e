"""Networks that multiply an embedding which is wide enough to be projected once for each id."""

from sampan import data_type, layer, networks, pooling


def words_of(case, words=None):
    words = words or [[4, 1, 4], [], [1], [6, -1, 4, 0], [4, 4]]
    return layer.embedding(case.given(data_type.integer_value_sequence(7), words), 64)


def projected(x):
    return layer.fc(x, 2)


def reversed_lstm(x):
    return networks.simple_lstm(x, 2, reverse=True)


def both_directions_and_itself(x):
    return layer.concat([networks.simple_gru(x, 1), networks.simple_gru(x, 1, reverse=True), x])


def inside_a_group(x):
    def step(word):
        gate = layer.fc([word, layer.memory("h", 2)], 2)
        return layer.fc([word, gate], 2, name="h")

    return layer.recurrent_group(step, x)


def nested_words_of(case):
    words = [[[4, 1], [], [4]], [], [[6, -1, 4]]]
    return layer.embedding(case.given(data_type.integer_value_sub_sequence(7), words), 64)


def pooled_parts(x, reverse=False):
    def step(part):
        pooled = [layer.pooling(layer.fc(part, 2), kind()) for kind in (pooling.Sum, pooling.Max)]
        return layer.fc([*pooled, layer.memory("h", 2)], 2, name="h")

    return layer.recurrent_group(step, layer.SubsequenceInput(x), reverse=reverse)


def pooled_parts_reversed(x):
    return pooled_parts(x, reverse=True)


def scanned_parts(x):
    def step(part):
        return layer.last_seq(networks.simple_gru(part, 2))

    return layer.recurrent_group(step, layer.SubsequenceInput(x))


NESTED_NETWORKS = [projected, pooled_parts, pooled_parts_reversed, scanned_parts]
NETWORKS = [projected, reversed_lstm, both_directions_and_itself, inside_a_group]
