"""Builds the tokenizer that transformers would build from a model's files."""

import codecs
import io
import posixpath
from collections.abc import Iterator
from typing import Any

from sampan._errors import Error, warn_once
from sampan.pretrained._config import Config
from sampan.pretrained._modules import Pipeline
from sampan.pretrained._source import Source
from sampan.pretrained._tokenizer import Tokenizer, tokenizers_library, without_panics

_BRACKETED = {f"{role}_token": f"[{role.upper()}]" for role in ("unk", "sep", "pad", "cls", "mask")}
_ANGLED = {f"{role}_token": f"<{role}>" for role in ("unk", "pad", "mask")}
_ANGLED |= {"cls_token": "<s>", "sep_token": "</s>"}
# By the name of the tokenizer's class, in lower case and without "tokenizer".
_SPECIAL_TOKENS = {
    "bert": _BRACKETED,
    "distilbert": _BRACKETED,
    "electra": _BRACKETED,
    "mpnet": _ANGLED | {"unk_token": "[UNK]"},
    "roberta": _ANGLED,
    "xlmroberta": _ANGLED,
}
_WORDPIECE = ("bert", "distilbert", "electra", "mpnet")
# These split words with a library of their own, which tokenizer.json cannot express.
_EXTERNAL = ("bertjapanese", "roformer")
_MOST_PADDING = 1024  # rows of the word table that no token uses
_TOKEN_OPTIONS = ("single_word", "lstrip", "rstrip", "normalized", "special")


def _lines(data: bytes) -> list[str]:
    """The library's own readers take a byte-order mark for a part of the first line."""
    with io.TextIOWrapper(io.BytesIO(data), "utf-8-sig") as file:
        return [line.rstrip() for line in file]


class TokenizerFiles:
    """A model's tokenizer files."""

    def __init__(self, source: Source, pipeline: Pipeline, model_config: dict[str, Any]) -> None:
        self._source, self._pipeline, self._library = source, pipeline, tokenizers_library()
        self._settings = self._json("tokenizer_config.json") | pipeline.tokenizer_settings
        if "added_tokens_decoder" not in self._settings:  # older models spread this over files
            self._settings |= self._json("special_tokens_map.json")
        named = self._settings.get("tokenizer_class") or model_config.get("tokenizer_class")
        self._class = str(named or model_config["model_type"])
        self._kind = self._class.lower().replace("-", "").partition("tokenizer")[0]

    def tokenizer(self, config: Config) -> Tokenizer:
        """Return the tokenizer, which cuts texts to the model's limit and pads none."""
        if self._settings.get("auto_map"):
            raise self._source.error("its tokenizer is remote code (auto_map), which is never run")
        if self._kind in _EXTERNAL:
            raise self._source.error(f"its tokenizer is a {self._class}, which is not supported")
        try:
            with without_panics():
                backend = self._from_files()
                self._apply_settings(backend)
                self._add_tokens(backend)
                self._limit(backend, config.max_length)
        except Error:
            raise
        except Exception as error:  # the library raises no narrower class
            raise self._source.error(f"its tokenizer is cut off or damaged ({error})") from error
        if self._kind in _WORDPIECE and not self._source.has(self._path("tokenizer.json")):
            self._warn_if_short(max(backend.get_vocab().values()) + 1, config.vocabulary_size)
        split = bool(self._settings.get("split_special_tokens"))
        return Tokenizer(backend, self._pipeline.prompt, split)

    def _warn_if_short(self, tokens: int, rows: int) -> None:
        """Nothing marks the end of a vocab.txt, and a table may be padded to a round size."""
        if rows - tokens > (_MOST_PADDING if rows % 8 == 0 else 0):
            warn_once(
                f"{self._source.title!r} has {tokens:,} tokens, but its table has {rows:,} rows; "
                "its vocab.txt may be cut off"
            )

    def _path(self, name: str) -> str:
        return posixpath.join(self._pipeline.folder, name)

    def _json(self, name: str) -> dict[str, Any]:
        return dict(self._source.json(self._path(name)))

    def _special(self, role: str) -> str:
        token = self._settings.get(role) or _SPECIAL_TOKENS[self._kind][role]
        return str(token["content"] if isinstance(token, dict) else token)

    def _from_files(self) -> Any:
        library, source = self._library, self._source
        if path := source.find(self._path("tokenizer.json")):
            return library.Tokenizer.from_buffer(source.read(path).removeprefix(codecs.BOM_UTF8))
        if self._kind in _WORDPIECE and (path := source.find(self._path("vocab.txt"))):
            ids = {token: number for number, token in enumerate(_lines(source.read(path)))}
            model = library.models.WordPiece(ids, unk_token=self._special("unk_token"))
        elif self._kind == "roberta" and source.has(self._path("vocab.json")):
            lines = _lines(source.read(source.need(self._path("merges.txt"))))
            merges = [(*line.split(" "),) for line in lines if line and line[:8] != "#version"]
            model = library.models.BPE(self._json("vocab.json"), merges)
        else:
            raise source.error(
                f"it has no tokenizer.json for its tokenizer ({self._class}). Only BERT's "
                "vocab.txt, or RoBERTa's vocab.json and merges.txt, can take its place"
            )
        backend = library.Tokenizer(model)
        if self._kind in ("mpnet", "roberta"):
            backend.post_processor = self._roberta_processor(backend)
        else:
            backend.post_processor = library.processors.BertProcessing(*self._marks(backend))
        return backend

    def _marks(self, backend: Any) -> list[tuple[str, int]]:
        tokens = [self._special("sep_token"), self._special("cls_token")]
        for token in tokens:
            if backend.token_to_id(token) is None:
                raise self._source.error(f"its vocabulary lacks the token {token}")
        return [(token, backend.token_to_id(token)) for token in tokens]

    def _roberta_processor(self, backend: Any) -> Any:
        return self._library.processors.RobertaProcessing(
            *self._marks(backend),
            self._settings.get("trim_offsets", True),
            bool(self._settings.get("add_prefix_space")),
        )

    def _apply_settings(self, backend: Any) -> None:
        """A tokenizer's class, with its settings, outranks tokenizer.json."""
        library, get = self._library, self._settings.get
        normalizers, splitters = library.normalizers, library.pre_tokenizers
        model = type(backend.model).__name__
        if self._kind in _WORDPIECE and model == "WordPiece":
            backend.normalizer = normalizers.BertNormalizer(
                handle_chinese_chars=get("tokenize_chinese_chars", True),
                strip_accents=get("strip_accents"),
                lowercase=get("do_lower_case", True),
            )
            backend.pre_tokenizer = splitters.BertPreTokenizer()
        elif self._kind == "roberta" and model == "BPE":
            backend.pre_tokenizer = splitters.ByteLevel(bool(get("add_prefix_space")))
            backend.post_processor = self._roberta_processor(backend)
        elif self._kind == "xlmroberta" and model == "Unigram":
            scheme = "always" if get("add_prefix_space", True) else "never"
            backend.pre_tokenizer = splitters.Sequence(
                [splitters.WhitespaceSplit(), splitters.Metaspace(prepend_scheme=scheme)]
            )
        if self._pipeline.lowercase:
            others = [] if backend.normalizer is None else [backend.normalizer]
            backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), *others])

    def _add_tokens(self, backend: Any) -> None:
        """Add the tokens that are matched in a text before it is split into words."""

        def added(token: str | dict[str, Any], **defaults: bool) -> Any:
            given = token if isinstance(token, dict) else {"content": token}
            options = defaults | {key: given[key] for key in _TOKEN_OPTIONS if key in given}
            return self._library.AddedToken(given["content"], **options)

        specials = [added(token, special=True, normalized=False) for token in self._specials()]
        if (listed := self._settings.get("added_tokens_decoder")) is not None:
            backend.add_tokens([added(listed[key]) for key in sorted(listed, key=int)])
        elif not backend.get_added_tokens_decoder():
            ids, by_text = self._json("added_tokens.json"), {one.content: one for one in specials}
            backend.add_tokens(
                [by_text.get(text, text) for text in sorted(ids, key=ids.__getitem__)]
            )
        known = {token.content for token in backend.get_added_tokens_decoder().values()}
        backend.add_special_tokens([token for token in specials if token.content not in known])

    def _specials(self) -> Iterator[str | dict[str, Any]]:
        defaults = _SPECIAL_TOKENS.get(self._kind, {})
        for role in ("bos_token", "eos_token", *_BRACKETED):
            token = self._settings.get(role, defaults.get(role))
            if (self._kind, role) == ("mpnet", "mask_token") and isinstance(token, str):
                yield {"content": token, "lstrip": True}
            elif token:
                yield token
        for key in ("additional_special_tokens", "extra_special_tokens"):
            more = self._settings.get(key) or []
            yield from more.values() if isinstance(more, dict) else more

    def _limit(self, backend: Any, positions: int) -> None:
        get = self._settings.get
        limit = min(get("model_max_length") or get("max_len") or positions, positions)
        if limit <= backend.num_special_tokens_to_add(True):
            raise self._source.error(f"its limit of {limit} tokens leaves no room for a text")
        side = get("truncation_side") or (backend.truncation or {}).get("direction", "right")
        backend.no_padding()
        backend.enable_truncation(int(limit), direction=side)
