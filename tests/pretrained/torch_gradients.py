"""Write the ids, and the gradients with dropout off, of each model in a folder by transformers."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import transformers

for folder in Path(sys.argv[1]).iterdir():
    batch = json.loads((folder / "batch.json").read_text())
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    inputs = tokenizer(batch["texts"], padding=True, return_tensors="pt")
    model(**inputs, labels=torch.tensor(batch["labels"])).loss.backward()
    gradients = {
        name.removeprefix(f"{model.base_model_prefix}."): parameter.grad.numpy()
        for name, parameter in model.named_parameters()
    }
    ids = inputs["input_ids"][inputs["attention_mask"].bool()].numpy()
    np.savez(folder / "results.npz", ids=ids, **gradients)
