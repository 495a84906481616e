"""The PyTorch side of inference.py: networks that hold Sampan's weights, given in its order."""

import numpy as np
import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from time_torch import Image, Tagger, padded, run_packed


def load(tensors, values):
    for tensor, value in zip(tensors, values, strict=True):
        tensor.data.copy_(value.reshape(tensor.shape))


def words(batch):
    return padded([ids for (ids,) in batch])


def lstm(w, weights):
    table, *cells, out, out_bias = weights
    size = w["hidden"]
    rnn = nn.LSTM(w["embed"], size, 2).eval()

    def gates(x):  # Sampan has the candidate first, and PyTorch third
        return x.reshape(-1, 4, size)[:, [1, 2, 0, 3]].flatten(1).T

    for depth, tensors in enumerate(rnn.all_weights):
        inputs, state, bias = cells[3 * depth : 3 * depth + 3]
        load(tensors, [*map(gates, (inputs, state, bias[:, : 4 * size])), torch.zeros(4 * size)])

    def classify(states, lengths):
        return torch.addmm(out_bias, states[lengths - 1, torch.arange(len(lengths))], out).softmax(
            1
        )

    yield "padded", words, lambda x: classify(rnn(table[x[0]])[0], x[1])
    yield "packed", words, lambda x: classify(run_packed(rnn, table[x[0]], x), x[1])


def tagger(w, weights):
    table, *cells, forward, backward, out_bias = weights
    size, model = w["hidden"], Tagger(w).eval()

    def gates(x):  # PyTorch has the reset gate first, and its update gate keeps the old state
        update, reset, candidate = x.chunk(3, 1)
        return torch.cat([reset, -update, candidate], 1).T

    for direction, tensors in enumerate(model.rnn.all_weights):
        inputs, state, bias = cells[3 * direction : 3 * direction + 3]
        state = torch.cat([x.view(size, -1) for x in state.flatten().split(2 * size * size)], 1)
        load(tensors, [*map(gates, (inputs, state, bias)), torch.zeros(3 * size)])
    load(model.out.parameters(), [torch.cat([forward, backward]).T, out_bias])

    def run(x):
        ids, lengths, _ = x
        # Padding would reach the backward direction, so only a lone sample goes unpacked.
        rows = table[ids]
        states = model.rnn(rows)[0] if len(lengths) == 1 else run_packed(model.rnn, rows, x)
        return model.out(states).transpose(0, 1)

    yield "packed", words, run


def mobilenet(w, weights):
    net = Image(w).net.eval()
    for index, block in enumerate(net[:-3]):
        conv, norm, _ = block
        tensors = [conv.weight, norm.weight, norm.running_mean, norm.running_var, norm.bias]
        load(tensors, weights[5 * index : 5 * index + 5])
        block[0], block[1] = fuse_conv_bn_eval(conv, norm), nn.Identity()
    load(net[-1].parameters(), [weights[-2].T, weights[-1]])
    layouts = {"channels-first": torch.contiguous_format, "channels-last": torch.channels_last}
    for name, layout in layouts.items():
        net.to(memory_format=layout)

        def images(batch, layout=layout):
            pixels = torch.from_numpy(np.array([row for (row,) in batch]))
            return pixels.view(-1, 3, w["side"], w["side"]).contiguous(memory_format=layout)

        yield name, images, lambda x: net(x).softmax(1)


def variants(w, weights):
    """Yield each variant's name, its conversion of a batch, and its network."""
    return {"lstm": lstm, "tagger": tagger, "mobilenet": mobilenet}[w["model"]](w, weights)
