"""Fuzz targets for models and stored data. test_fuzzed_parsers.py says what a target is."""

import datetime
import io
import json
import pickle
import tarfile

import numpy as np
from google.protobuf import empty_pb2
from google.protobuf.message import DecodeError
from tokenizers.processors import TemplateProcessing

import sampan
from file_layout import VERSION_1, sealed, take_apart
from fuzzing import damaged_bytes, damaged_json
from sampan import pretrained, tasks
from sampan._base import pickles
from sampan._formats import protobuf, shards
from sampan._formats.parameter_config import ParameterConfig, UpdateHook
from sampan.parameters import Parameters
from sampan.reader import _sample_codec, creator
from small_models import bag, train, values_of
from tiny_encoders import KINDS, TEXTS, Tiny, write_json
from tiny_estimators import INPUTS, write_estimators

SAMPLE = ([1, 2.5, "boat"], {"a": {3}}, np.arange(6.0).reshape(2, 3), np.int32(4), b"\xff")


def _unsealed(whole, keys, chance):
    """Return a model file with damaged JSON under one of the keys, and a right checksum."""
    header, values = take_apart(whole)
    entries, key = header["__metadata__"], chance.choice(keys)
    entries[key] = json.dumps(damaged_json(json.loads(entries[key]), chance))
    return sealed(header, values)


def _use(encoder):
    encoder.embed(TEXTS)
    if encoder._config.head == "token":
        encoder.tag(TEXTS)
    elif encoder._config.head:
        encoder.score([*TEXTS, (TEXTS[3], TEXTS[3])])


def _tiny_encoders(folder):
    heads = [None, "token", "sequence", "sequence", None]
    models = [Tiny(folder / kind, kind, head) for kind, head in zip(KINDS, heads, strict=True)]
    first = models[0]
    dense = {"out_features": 2, "bias": False, "activation_function": "torch.nn.Tanh"}
    first.add_modules(
        ("Pooling", {"pooling_mode": ["max"], "pooling_mode_cls_token": True}),
        ("Dense", dense, {"linear.weight": first.draw(2, 24)}),
        ("Normalize", None),
    )
    general = {"prompts": {"query": "the "}, "default_prompt_name": "query", "truncate_dim": 2}
    write_json(first.folder / "config_sentence_transformers.json", general)
    write_json(first.folder / "sentence_bert_config.json", {"max_seq_length": 20})
    (first.folder / "model.safetensors").rename(first.folder / "1.safetensors")
    write_json(first.folder / "model.safetensors.index.json", {"weight_map": {"": "1.safetensors"}})
    settings = {"model_max_length": 30, "truncation_side": "left", "tokenizer_class": None}
    settings |= {"strip_accents": True, "additional_special_tokens": [{"content": "a"}]}
    for model in models:
        write_json(model.folder / "tokenizer_config.json", settings)
    for model in models[1], models[2]:
        backend = pretrained.load(model.folder)._tokenizer._backend
        marks = [("a", 2), ("b", 3)]
        backend.post_processor = TemplateProcessing("a $A b", "a $A b $B:1 b:1", marks)
        backend.save(str(model.folder / "tokenizer.json"))
    return [model.folder for model in models]


def encoder_folders(folder):
    models = _tiny_encoders(folder)
    files = [(one, file) for one in models for file in sorted(one.rglob("*.*"))]

    def run(chance):
        model, path = chance.choice(files)
        whole = path.read_bytes()
        if path.suffix == ".json" and chance.random() < 0.9:
            write_json(path, damaged_json(json.loads(whole), chance))
        elif path.suffix == ".safetensors" and chance.random() < 0.7:
            header, values = take_apart(whole)
            text = json.dumps(damaged_json(header, chance)).encode()
            path.write_bytes(len(text).to_bytes(8, "little") + text + values)
        else:
            path.write_bytes(damaged_bytes(whole[:5000], chance) + whole[5000:])
        try:
            _use(pretrained.load(model))
        finally:
            path.write_bytes(whole)

    return run


def encoder_files(folder):
    wholes, path = [], folder / "file"
    for model in _tiny_encoders(folder):
        pretrained.load(model).save(path)
        wholes.append(path.read_bytes())

    def run(chance):
        path.write_bytes(_unsealed(chance.choice(wholes), ["metadata"], chance))
        _use(pretrained.load(path))

    return run


def task_files(folder):
    wholes = [path.read_bytes() for path in map(write_estimators(folder).joinpath, INPUTS)]
    cases = [*zip(wholes, INPUTS.values(), strict=True)]
    cases.append(((VERSION_1 / "demo.sampan").read_bytes(), INPUTS["TextClassifier"]))
    tuning = {"encoder": Tiny(folder / "encoder").folder, "epochs": 1, "validation": 0}
    for estimator in (
        tasks.TextClassifier(**tuning).fit(["good", "bad"], [1, 0]),
        tasks.Tagger(**tuning).fit([["the", "boat"]], [["O", "B-X"]]),
    ):
        estimator.save(folder / "file")
        cases.append(((folder / "file").read_bytes(), TEXTS[:3]))

    def run(chance):
        whole, inputs = chance.choice(cases)
        (folder / "file").write_bytes(_unsealed(whole, ["metadata"], chance))
        tasks.load(folder / "file").predict_records(inputs)

    return run


def checkpoints(folder):
    """And the descriptions of model files, as far as Python reads them."""
    path, batch = folder / "file", [([1, 2], 1), ([3], 0)]

    def fresh():
        with sampan.scope():
            return bag(sampan.optimizer.Adam())

    train(first := fresh(), batch)
    first.trainer.save_checkpoint(path)
    checkpoint = path.read_bytes()
    sampan.Model(first.scores, first.parameters).save(path)
    model = path.read_bytes()

    def run(chance):
        if chance.random() < 0.5:
            path.write_bytes(_unsealed(model, ["description"], chance))
            sampan.Model.load(path).predict([([1, 2],)])
        else:
            path.write_bytes(_unsealed(checkpoint, ["description", "training"], chance))
            Parameters.load(path)
            (resumed := fresh()).trainer.load_checkpoint(path)
            train(resumed, batch, batch)

    return run


def classic_parameters(folder):
    """An archive, or a folder of its members."""
    bag().parameters.to_tar(stream := io.BytesIO())
    with tarfile.open(fileobj=io.BytesIO(stream.getvalue())) as archive:
        members = {one.name: archive.extractfile(one).read() for one in archive}

    def run(chance):
        name, packed = chance.choice(list(members)), io.BytesIO()
        damaged = members | {name: damaged_bytes(members[name], chance)}
        if (way := chance.random()) < 0.3:
            for name, data in damaged.items():
                (folder / name).write_bytes(data)
            return values_of(Parameters.load(folder))
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for name, data in (damaged if way < 0.7 else members).items():
                (info := tarfile.TarInfo(name)).size = len(data)
                archive.addfile(info, io.BytesIO(data))
        data = packed.getvalue() if way < 0.7 else damaged_bytes(packed.getvalue()[:7168], chance)
        return values_of(Parameters.from_tar(io.BytesIO(data)))

    return run


def protobuf_fields(_):
    """Whatever we accept, Google's parser must accept too."""
    whole = ParameterConfig("w", 6, dims=[2, 3], device=-2, update_hooks=[UpdateHook()]).encode()

    def run(chance):
        data = damaged_bytes(whole, chance)
        try:
            list(protobuf.decode_fields(data))
        except ValueError as error:
            raise sampan.FormatError(str(error)) from None
        try:
            empty_pb2.Empty.FromString(data)
        except DecodeError:
            raise AssertionError(f"accepted {data}") from None

    return run


def shard_files(folder):
    """A whole shard, or a record behind a right checksum."""
    path, record = str(folder / "file"), _sample_codec.encode(SAMPLE)
    shards.write(path, [record] * 2)
    whole, end = (folder / "file").read_bytes(), 8 + int.from_bytes(record[:8], "little")

    def run(chance):
        if chance.random() < 0.4:
            (folder / "file").write_bytes(damaged_bytes(whole, chance))
            return list(creator.recordio(path)())
        text = json.dumps(damaged_json(json.loads(record[8:end]), chance)).encode()
        outlined = len(text).to_bytes(8, "little") + text + record[end:]
        return _sample_codec.decode(chance.choice([outlined, damaged_bytes(record, chance)]), path)

    return run


def plain_pickles(_):
    others = datetime.date(2020, 1, 2), np.array(["a", 1], object), np.zeros(2, "i2,M8[s]")
    wholes = [pickle.dumps(x, protocol) for x in (*SAMPLE, *others) for protocol in (0, 2, 5)]
    return lambda chance: pickles.loads_plain(damaged_bytes(chance.choice(wholes), chance), "a", "")


TARGETS = [
    encoder_folders,
    encoder_files,
    task_files,
    checkpoints,
    classic_parameters,
    protobuf_fields,
    shard_files,
    plain_pickles,
]
