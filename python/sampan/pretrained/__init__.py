"""Pretrained text encoders: BERT, DistilBERT, RoBERTa, XLM-RoBERTa and MPNet."""

from sampan.pretrained._encoder import Encoder
from sampan.pretrained._loading import load
from sampan.pretrained._spans import Span

__all__ = ["Encoder", "Span", "load"]
