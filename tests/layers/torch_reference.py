"""PyTorch's side of test_against_torch.py: JSON requests on stdin, JSON answers on stdout."""

import json
import sys

import torch
from torch.nn import functional


def batch_norm(x, scale, shift, relu):
    y = functional.batch_norm(x, None, None, scale, shift, training=True)
    return y.relu() if relu else y


def ctc(scores, frames, labels, blank):
    padded = torch.nn.utils.rnn.pad_sequence(scores.log_softmax(1).split(frames))
    targets = torch.tensor([label for sample in labels for label in sample], dtype=torch.long)
    lengths = [len(sample) for sample in labels]
    return functional.ctc_loss(padded, targets, frames, lengths, blank, "none", zero_infinity=True)


def answer(request):
    """The function's value, and the gradients of its product with `upstream`."""
    name = request["function"]
    function = {"batch_norm": batch_norm, "ctc": ctc}.get(name) or getattr(functional, name)
    arrays = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in request["arrays"]]
    y = function(*arrays, **request["options"]).flatten()
    y.dot(torch.tensor(request["upstream"], dtype=torch.float64)).backward()
    return [y.tolist(), *(x.grad.flatten().tolist() for x in arrays)]


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line))), flush=True)
