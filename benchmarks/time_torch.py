"""Time one workload in PyTorch, written as an expert would: time_torch.py WORKLOAD_JSON.

The peer gets every advantage: tensors built before the clock starts, flushed denormals, a fused
optimizer, input projections outside the loops, no peepholes, and the best of several variants.
"""

import json
import sys
import time

import numpy as np
import torch
import torch.nn.functional as F  # noqa: N812
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

import workloads


def padded(column):
    """Return ids, lengths, and the lengths again for the host, so that no step waits for a GPU."""
    lengths = torch.tensor([len(s) for s in column])
    return pad_sequence([torch.tensor(s) for s in column]), lengths, lengths


def mask(column):
    return torch.arange(len(column[0]), device=column[0].device)[:, None] < column[1]


def run_packed(rnn, x, column):
    return pad_packed_sequence(rnn(pack_padded_sequence(x, column[2], enforce_sorted=False))[0])[0]


def last_states(h, ends):
    return h[ends, torch.arange(len(ends), device=h.device)]


class Text(nn.Module):
    """Variants: one padded batch, a packed one, or length-sorted chunks with summed gradients."""

    variants = ("padded", "chunks-2", "chunks-4")

    def prepare(self, batch, variant):
        batch = sorted(batch, key=lambda sample: -len(sample[0]))
        size = len(batch) // (int(variant[-1]) if variant.startswith("chunks") else 1)
        chunks = [zip(*batch[i : i + size], strict=False) for i in range(0, len(batch), size)]
        return [
            [padded(c) if isinstance(c[0], list) else torch.tensor(c) for c in chunk]
            for chunk in chunks
        ]

    def optimizer(self):
        return torch.optim.Adam(self.parameters(), fused=True)


class Lstm(Text):
    def __init__(self, w):
        super().__init__()
        self.embed, self.out = nn.Embedding(w["vocab"], w["embed"]), nn.Linear(w["hidden"], 2)
        self.rnn = nn.LSTM(w["embed"], w["hidden"], 2)
        if (
            w["lengths"] == "sentences"
        ):  # on documents, packed's backward pass is over ten times slower
            self.variants += ("packed",)

    def forward(self, variant, words, label):
        x = self.embed(words[0])
        h = run_packed(self.rnn, x, words) if variant == "packed" else self.rnn(x)[0]
        return F.cross_entropy(self.out(last_states(h, words[1] - 1)), label)


class Cell(Text):
    variants = ("padded", "chunks-2", "compiled")

    def __init__(self, w):
        super().__init__()
        size = w["hidden"]
        self.embed, self.inputs = (
            nn.Embedding(w["vocab"], w["embed"]),
            nn.Linear(w["embed"], 2 * size),
        )
        self.gate, self.new = nn.Linear(size, size, bias=False), nn.Linear(size, size, bias=False)
        self.out, self.compiled = nn.Linear(size, 2), torch.compile(self.step)

    def step(self, x, h):
        x_gate, x_new = x.chunk(2, 1)
        gate = torch.sigmoid(x_gate + self.gate(h))
        return torch.lerp(h, torch.tanh(x_new + self.new(gate * h)), gate)

    def forward(self, variant, words, label):
        step = self.compiled if variant == "compiled" else self.step
        states = [torch.zeros(len(label), self.out.in_features, device=label.device)]
        for x in self.inputs(self.embed(words[0])).unbind():
            states.append(step(x, states[-1]))
        return F.cross_entropy(self.out(last_states(torch.stack(states), words[1])), label)


class Tagger(Text):
    variants = ("padded", "packed")

    def __init__(self, w):
        super().__init__()
        self.embed = nn.Embedding(w["vocab"], w["embed"])
        self.rnn = nn.GRU(w["embed"], w["hidden"], bidirectional=True)
        self.out = nn.Linear(2 * w["hidden"], w["tags"])
        self.moves = nn.Parameter(torch.zeros(w["tags"], w["tags"]))

    def forward(self, variant, words, tags):
        x, live, tags = self.embed(words[0]), mask(words), tags[0]
        scores = self.out(run_packed(self.rnn, x, words) if variant == "packed" else self.rnn(x)[0])
        gold = (scores.gather(2, tags[..., None])[..., 0] * live).sum()
        gold = gold + (self.moves[tags[:-1], tags[1:]] * live[1:]).sum()
        alpha, *rest = scores.unbind()
        for score, alive in zip(rest, live[1:], strict=False):
            alpha = torch.where(
                alive[:, None], torch.logsumexp(alpha[..., None] + self.moves, 1) + score, alpha
            )
        return torch.logsumexp(alpha, 1).sum() - gold


class Seq2seq(Text):
    variants = ("padded", "packed", "chunks-2")

    def __init__(self, w):
        super().__init__()
        size = w["hidden"]
        self.source, self.target = (
            nn.Embedding(w["vocab"], w["embed"]),
            nn.Embedding(w["vocab"], w["embed"]),
        )
        self.encoder, self.decoder = (
            nn.GRU(w["embed"], size, bidirectional=True),
            nn.GRUCell(w["embed"] + 2 * size, size),
        )
        self.keys, self.boot = (
            nn.Linear(2 * size, size, bias=False),
            nn.Linear(size, size, bias=False),
        )
        self.query, self.score = nn.Linear(size, size, bias=False), nn.Linear(size, 1, bias=False)
        self.out = nn.Linear(size, w["vocab"])

    def forward(self, variant, source, target, following):
        x = self.source(source[0])
        encoded = run_packed(self.encoder, x, source) if variant == "packed" else self.encoder(x)[0]
        h = torch.tanh(self.boot(encoded[0].chunk(2, 1)[1]))
        encoded = encoded.transpose(0, 1).contiguous()
        keys, padding, states = self.keys(encoded), ~mask(source).T, []
        for word in self.target(target[0]).unbind():
            scores = self.score(torch.tanh(keys + self.query(h)[:, None]))[..., 0].masked_fill(
                padding, -1e9
            )
            context = torch.bmm(scores.softmax(1)[:, None], encoded)[:, 0]
            h = self.decoder(torch.cat([context, word], 1), h)
            states.append(h)
        live = mask(target)
        return F.cross_entropy(self.out(torch.stack(states)[live]), following[0][live])


class Transformer(Text):
    variants = ("padded", "chunks-2")

    def __init__(self, w):
        super().__init__()
        size = w["hidden"]
        self.embed, self.positions = nn.Embedding(w["vocab"], size), nn.Embedding(512, size)
        self.norm, self.out = nn.LayerNorm(size), nn.Linear(size, 2)
        block = nn.TransformerEncoderLayer(size, w["heads"], 4 * size, 0.1, "gelu")
        block.dropout = nn.Identity()  # BERT has none after its activation
        self.blocks = nn.TransformerEncoder(block, w["layers"], enable_nested_tensor=False)

    def optimizer(self):
        return torch.optim.AdamW(self.parameters(), 1e-4, fused=True)

    def forward(self, variant, words, label):
        x = self.norm(self.embed(words[0]) + self.positions.weight[: len(words[0]), None])
        x = self.blocks(x, src_key_padding_mask=~mask(words).T, is_causal=False)
        return F.cross_entropy(self.out(x[0]), label)


class Ctr(nn.Module):
    variants = ("sparse",)

    def __init__(self, w):
        super().__init__()
        self.bag = nn.EmbeddingBag(w["vocab"], w["embed"], mode="sum", sparse=True)
        size = w["hidden"]
        self.top = nn.Sequential(
            nn.Linear(w["embed"] + 13, size),
            nn.ReLU(),
            nn.Linear(size, size),
            nn.ReLU(),
            nn.Linear(size, 2),
        )

    def prepare(self, batch, variant):
        return [[torch.tensor(np.array(column)) for column in zip(*batch, strict=False)]]

    def optimizer(self):
        return torch.optim.Adagrad(self.parameters())

    def forward(self, variant, ids, dense, label):
        return F.cross_entropy(self.top(torch.cat([self.bag(ids), dense], 1)), label)


def conv_bn(channels, filters, size, stride, groups=1, relu=True):
    conv = nn.Conv2d(channels, filters, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(
        conv, nn.BatchNorm2d(filters), nn.ReLU(inplace=True) if relu else nn.Identity()
    )


class Residual(nn.Module):
    def __init__(self, channels, filters):
        super().__init__()
        stride = filters // channels
        self.body = nn.Sequential(
            conv_bn(channels, filters, 3, stride), conv_bn(filters, filters, 3, 1, relu=False)
        )
        self.shortcut = (
            conv_bn(channels, filters, 1, 2, relu=False) if stride == 2 else nn.Identity()
        )

    def forward(self, x):
        return torch.relu_(self.body(x) + self.shortcut(x))


class Image(nn.Module):
    variants = ("channels-first", "channels-last")

    def __init__(self, w):
        super().__init__()
        self.side, channels = w["side"], w["width"]
        blocks = [conv_bn(3, channels, 3, 1 if w["model"] == "resnet" else 2)]
        if w["model"] == "resnet":
            for filters in [w["width"] << (block // 3) for block in range(9)]:
                blocks.append(Residual(channels, filters))
                channels = filters
        else:
            for multiple, stride in workloads.MOBILENET_BLOCKS:
                blocks += [
                    conv_bn(channels, channels, 3, stride, channels),
                    conv_bn(channels, multiple * w["width"], 1, 1),
                ]
                channels = multiple * w["width"]
        self.net = nn.Sequential(
            *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10)
        )

    def prepare(self, batch, variant):
        layout = torch.channels_last if variant == "channels-last" else torch.contiguous_format
        self.to(memory_format=layout)
        pixels, label = (torch.tensor(np.array(column)) for column in zip(*batch, strict=False))
        return [[pixels.view(-1, 3, self.side, self.side).contiguous(memory_format=layout), label]]

    def optimizer(self):
        return torch.optim.SGD(self.parameters(), lr=0.01, momentum=0.9, fused=True)

    def forward(self, variant, pixels, label):
        return F.cross_entropy(self.net(pixels), label)


MODELS = {
    "lstm": Lstm,
    "cell": Cell,
    "tagger": Tagger,
    "seq2seq": Seq2seq,
    "transformer": Transformer,
    "ctr": Ctr,
    "resnet": Image,
    "mobilenet": Image,
}


def train(model, optimizer, variant, prepared):
    for chunks in prepared:
        optimizer.zero_grad()
        for chunk in chunks:
            model(variant, *chunk).backward()
        optimizer.step()


def seconds_per_step(model, variant, batches):
    prepared = [model.prepare(batch, variant) for batch in batches]
    optimizer = model.optimizer()
    train(model, optimizer, variant, prepared[: workloads.WARM_UP])
    start = time.time()
    train(model, optimizer, variant, prepared[workloads.WARM_UP :])
    return (time.time() - start) / (len(prepared) - workloads.WARM_UP)


def main():
    w = json.loads(sys.argv[1])
    torch.set_flush_denormal(True)
    model, batches = MODELS[w["model"]](w), workloads.batches(w)
    print(
        json.dumps(
            {v: seconds_per_step(model, v, batches) for v in w.get("variants", model.variants)}
        )
    )


if __name__ == "__main__":
    main()
