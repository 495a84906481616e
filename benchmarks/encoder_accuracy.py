"""Fine-tune all-MiniLM-L6-v2 on sentence polarity by one recipe, and print the test accuracy.

Every tenth sentence is held out. Run it with a Python that has the system that is asked for.
"""

import argparse
import math
import time

import numpy as np

from encoder_workloads import BATCH, MINILM, polarity_sentences

# The recipe of tasks.TextClassifier. PyTorch's Python need not have Sampan to read it from.
LEARNING_RATE, WARM_UP, WEIGHT_DECAY, CLIP_NORM, MAX_TOKENS = 5e-5, 0.1, 0.01, 1.0, 256


def rate_factor(update, updates):
    rising = math.ceil(WARM_UP * updates)
    return min((update + 1) / rising, (updates - update) / (updates - rising + 1))


def in_sampan(texts, labels, test_texts, options):
    from sampan.tasks import TextClassifier

    model = TextClassifier(MINILM, None, options.epochs, BATCH, validation=0, seed=options.seed)
    return model.fit(texts, labels).predict(test_texts)


def in_pytorch(texts, labels, test_texts, options):
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    torch.manual_seed(options.seed)
    torch.set_flush_denormal(True)
    tokenizer = AutoTokenizer.from_pretrained(MINILM, model_max_length=MAX_TOKENS)
    model = AutoModelForSequenceClassification.from_pretrained(MINILM).train()
    optimizer = torch.optim.AdamW(
        model.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True
    )
    updates = options.epochs * math.ceil(len(texts) / BATCH)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: rate_factor(n, updates))

    def logits(batch):
        return model(**tokenizer(batch, padding=True, truncation=True, return_tensors="pt")).logits

    for _ in range(options.epochs):
        for rows in torch.randperm(len(texts)).split(BATCH):
            optimizer.zero_grad()
            found = logits([texts[row] for row in rows])
            torch.nn.functional.cross_entropy(found, torch.tensor(labels)[rows]).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), CLIP_NORM)
            optimizer.step()
            schedule.step()
    model.eval()
    with torch.inference_mode():
        starts = range(0, len(test_texts), BATCH)
        return torch.cat([logits(test_texts[i : i + BATCH]) for i in starts]).argmax(1).numpy()


def main():
    systems = {"sampan": in_sampan, "pytorch": in_pytorch}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", choices=systems)
    parser.add_argument("--epochs", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=1, help="default: %(default)s")
    parser.add_argument("--quick", action="store_true", help="a few sentences, to see that it runs")
    options = parser.parse_args()
    rows = polarity_sentences()[:: 250 if options.quick else 1]
    texts, labels = zip(*(row for i, row in enumerate(rows) if i % 10 != 9), strict=True)
    test_texts, test_labels = zip(*rows[9::10], strict=True)
    start = time.perf_counter()
    found = systems[options.system](texts, labels, list(test_texts), options)
    print(
        f"{options.system}: accuracy {np.mean(found == test_labels):.4f} on {len(found)} sentences "
        f"after {options.epochs} epochs on {len(texts)}, in {time.perf_counter() - start:.0f} s"
    )


if __name__ == "__main__":
    main()
