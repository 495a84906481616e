"""Four ways to tell a good review from a bad one. `--config_args=model=NAME` chooses one."""

from paddle.trainer_config_helpers import *
from provider import read_dictionary

model = get_config_arg("model", str, "cnn")
predicts = get_config_arg("is_predict", bool, False)
size = get_config_arg("size", int, 128)
dictionary = read_dictionary("data/dict.txt")


def logistic_regression(words):
    return words


def average_of_embeddings(words):
    return pooling_layer(embedding_layer(words, size), pooling_type=AvgPooling())


def convolution(words):
    return sequence_conv_pool(embedding_layer(words, size), context_len=3, hidden_size=4 * size)


def lstm(words):
    states = simple_lstm(
        embedding_layer(words, size), size, lstm_cell_attr=ExtraAttr(drop_rate=0.25)
    )
    return pooling_layer(states, pooling_type=MaxPooling())


MODELS = {"lr": logistic_regression, "emb": average_of_embeddings, "cnn": convolution, "lstm": lstm}
if model not in MODELS:
    raise ValueError(f"model is {model!r}, but must be one of {', '.join(MODELS)}")

define_py_data_sources2(
    None if predicts else ["data/train.txt"],
    ["data/test.txt"],
    module="provider",
    obj="reviews",
    args={"dictionary": dictionary, "in_order": model != "lr"},
)
settings(
    batch_size=128,
    learning_rate=2e-3,
    learning_method=AdamOptimizer(),
    gradient_clipping_threshold=25,
)

features = MODELS[model](data_layer("words", len(dictionary)))
probabilities = fc_layer(features, size=2, act=SoftmaxActivation())
if predicts:
    outputs(maxid_layer(probabilities), probabilities)
else:
    outputs(classification_cost(probabilities, data_layer("label", 2)))
