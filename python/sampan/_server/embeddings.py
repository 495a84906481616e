"""`POST /v1/embeddings`, in OpenAI's protocol."""

import base64
import posixpath
from typing import Any

import numpy as np
from numpy.typing import NDArray
from starlette.exceptions import HTTPException

from sampan._base.checks import show
from sampan._server.endpoint import Endpoint, Run
from sampan._server.limits import Limits
from sampan._server.messages import INTEGER, NUMBER, TEXT, Argument, array, check_inputs, record
from sampan.pretrained import Encoder


class Embeddings(Endpoint):
    """Give a vector for each text."""

    path = "/v1/embeddings"
    response = record(
        object={"const": "list"},
        data=array(
            record(
                object={"const": "embedding"},
                index=INTEGER,
                embedding={"type": ["array", "string"], "items": NUMBER},
            )
        ),
        model=TEXT,
        usage=record(prompt_tokens=INTEGER, total_tokens=INTEGER),
    )

    def __init__(self, encoder: Encoder, name: str, limits: Limits) -> None:
        self._encoder, self._name, self._limits = encoder, name, limits
        self._normalises = any(one["type"] == "Normalize" for one in encoder._config.modules)
        size = encoder._sizes["embedding"]
        self.arguments = {
            "input": Argument(
                {"type": ["string", "array"], "items": TEXT, "minItems": 1},
                "a text, or a list of at least one",
                "What to embed. A text beyond the model's limit of tokens is cut.",
                required=True,
            ),
            "model": Argument(TEXT, "a string", "The name of the served model.", default=name),
            "encoding_format": Argument(
                {**TEXT, "enum": ["float", "base64"]},
                "'float' or 'base64'",
                "A list of numbers, or the Base64 of little-endian float32 values.",
                default="float",
            ),
            "dimensions": Argument(
                {**INTEGER, "minimum": 1, "maximum": size},
                f"an integer from 1 to {size}",
                "Keep only the first numbers. A normalised vector is normalised again.",
                default=size,
            ),
            "user": Argument(TEXT, "a string", "Whom the request is made for. It is not stored."),
        }

    async def answer(self, given: dict[str, Any], run: Run) -> Any:
        """Return the vectors in the order of the texts, and the number of tokens read."""
        if not _names_the_same(given["model"], self._name):
            raise HTTPException(
                404,
                f"model is {show(given['model'])}, but this server has only {self._name!r}; ask "
                "for that, or give the server another --name",
            )
        texts = [given["input"]] if isinstance(given["input"], str) else given["input"]
        _refuse_tokens(texts[0])
        check_inputs("input", texts, self._limits)
        rows, lengths = zip(*await run(self._embed, texts), strict=True)
        vectors = self._shortened(np.array(rows, "<f4"), given["dimensions"])
        if given["encoding_format"] == "base64":
            encoded = [base64.b64encode(row.tobytes()).decode() for row in vectors]
        else:
            encoded = vectors.tolist()
        return {
            "object": "list",
            "data": [
                {"object": "embedding", "index": number, "embedding": embedding}
                for number, embedding in enumerate(encoded)
            ],
            "model": self._name,
            "usage": {"prompt_tokens": sum(lengths), "total_tokens": sum(lengths)},
        }

    def _embed(self, texts: list[Any]) -> list[tuple[NDArray[Any], int]]:
        return [
            (row, len(encoding))
            for encodings, rows in self._encoder._run("input", "embedding", texts, pairs=False)
            for encoding, row in zip(encodings, rows, strict=True)
        ]

    def _shortened(self, vectors: NDArray[Any], size: int) -> NDArray[Any]:
        kept = vectors[:, :size]
        if self._normalises and size < vectors.shape[1]:
            kept /= np.maximum(np.linalg.norm(kept, axis=1, keepdims=True), 1e-12)
        return kept


def _names_the_same(asked: str, served: str) -> bool:
    """A client may leave out the owner or the folder, and a file's suffix."""
    asked, served = (name.lower().rstrip("/").removesuffix(".sampan") for name in (asked, served))
    return asked in (served, posixpath.basename(served))


def _refuse_tokens(item: Any) -> None:
    """The protocol's ids are those of OpenAI's tokenizer, and would give meaningless vectors."""
    first = item[0] if isinstance(item, list) and item else item
    if type(first) is int:
        raise HTTPException(
            400,
            "input holds token ids, but must hold texts, since this model has its own tokenizer; "
            "in LangChain, set check_embedding_ctx_length=False",
        )
