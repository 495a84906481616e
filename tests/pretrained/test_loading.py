"""The forms that a model's files take, and those that are refused."""

import json
import pickle
import shutil

import numpy as np
import pytest
import tokenizers
from safetensors.numpy import save_file

import sampan
from sampan.pretrained import load
from tiny_encoders import FUNCTIONS, SIZE, TEXTS, Tiny, assert_close, edit_json, write_json

POOLINGS = {
    "cls": lambda x: x[0],
    "max": lambda x: x.max(0),
    "mean": lambda x: x.mean(0),
    "mean_sqrt_len_tokens": lambda x: x.sum(0) / len(x) ** 0.5,
    "weightedmean": lambda x: np.average(x, 0, np.arange(len(x)) + 1),
    "lasttoken": lambda x: x[-1],
}
MEAN = ("Pooling", {"pooling_mode_mean_tokens": True})


def assert_embeds(tiny, function=POOLINGS["mean"]):
    encoder = load(tiny.folder)
    expected = [function(tiny.states(ids)) for ids in encoder.tokenize(TEXTS)]
    assert_close(encoder.embed(TEXTS), expected)


def tokens(folder, text):
    vocabulary = (folder / "vocab.txt").read_text().split()
    encoder = load(folder)
    encoder.save(folder / "saved")
    (ids,) = encoder.tokenize([text]).to_lists()
    assert load(folder / "saved").tokenize([text]).to_lists() == [ids]
    return " ".join(vocabulary[i] for i in ids[1:-1])


def assert_refused(path, message):
    with pytest.raises(sampan.FormatError, match=message):
        load(path)


@pytest.mark.parametrize("act", FUNCTIONS)
@pytest.mark.parametrize("kind", ["bert", "distilbert"])
def test_activations(tmp_path, kind, act):
    assert_embeds(Tiny(tmp_path, kind, act=act))


def test_old_names_under_a_prefix_beside_unused_tensors(tiny):
    tensors = {
        "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): value
        for name, value in tiny.tensors.items()
    }
    tensors |= {"bert.embeddings.position_ids": np.arange(5), "cls.bias": np.ones(3)}
    save_file(tensors, tiny.folder / "model.safetensors")
    assert_embeds(tiny)


@pytest.mark.parametrize("dtype", ["F32", "F16", "BF16", "F64"])
def test_types_in_a_file_that_is_not_aligned(tiny, dtype):
    header, data = {}, b""
    for name, value in tiny.tensors.items():
        if dtype == "BF16":
            value.view(np.uint16)[..., ::2] = 0
            stored = value.view(np.uint16)[..., 1::2]
        else:
            value[:] = stored = value.astype(f"float{dtype[1:]}")
        span = [len(data), len(data) + stored.nbytes]
        header[name] = {"dtype": dtype, "shape": value.shape, "data_offsets": span}
        data += stored.tobytes()
    text = json.dumps(header).encode()
    text += b" " * ((1 - len(text)) % 4)
    (tiny.folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    assert_embeds(tiny)


def test_shards(tiny):
    (tiny.folder / "model.safetensors").unlink()
    homes = {name: f"{i % 3}.safetensors" for i, name in enumerate(tiny.tensors)}
    for shard in set(homes.values()):
        save_file({k: v for k, v in tiny.tensors.items() if homes[k] == shard}, tiny.folder / shard)
    write_json(tiny.folder / "model.safetensors.index.json", {"weight_map": homes})
    assert_embeds(tiny)
    (tiny.folder / "1.safetensors").unlink()
    assert_refused(tiny.folder, r"has no 1\.safetensors")


@pytest.mark.parametrize("mode", POOLINGS)
def test_pooling_modes(tiny, mode):
    tiny.add_modules(("Pooling", {"pooling_mode": mode}))
    assert_embeds(tiny, POOLINGS[mode])


def test_several_modes_are_joined_in_order(tiny):
    tiny.add_modules(("Pooling", MEAN[1] | {"pooling_mode_max_tokens": True}))
    assert_embeds(tiny, lambda x: [*x.max(0), *x.mean(0)])
    tiny.add_modules(("Pooling", {"pooling_mode": ["mean", "cls"]}))
    assert_embeds(tiny, lambda x: [*x.mean(0), *x[0]])


def test_modules_after_the_pooling(tiny):
    a, b, c = tiny.draw(7, SIZE), tiny.draw(5, 7), tiny.draw(5, 7)
    bias, scale, shift = tiny.draw(7), tiny.draw(5), tiny.draw(5)
    second = {"out_features": 5, "bias": False, "use_residual": True}
    second["activation_function"] = "torch.nn.modules.linear.Identity"
    tiny.add_modules(
        MEAN,
        ("Dense", {"out_features": 7}, {"linear.weight": a, "linear.bias": bias}),
        ("Dropout", {"dropout": 0.5}),
        ("Dense", second, {"linear.weight": b, "residual.weight": c}),
        ("LayerNorm", {"dimension": 5}, {"norm.weight": scale, "norm.bias": shift}),
        ("Normalize", {}),
    )
    write_json(tiny.folder / "config_sentence_transformers.json", {"truncate_dim": 4})

    def vector(states):
        x = (b + c) @ np.tanh(a @ states.mean(0) + bias)
        x = (x - x.mean()) / np.sqrt(x.var() + 1e-5) * scale + shift
        return (x / np.linalg.norm(x))[:4]

    assert_embeds(tiny, vector)


def test_an_encoder_in_a_folder_of_its_own(tmp_path):
    tiny = Tiny(tmp_path / "0_BERT")
    tiny.folder = tmp_path
    tiny.add_modules(("Pooling", {"pooling_mode_cls_token": True}), folder="0_BERT")
    assert_embeds(tiny, POOLINGS["cls"])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "cafe red [MASK] boat"),
        ({"strip_accents": False}, "[UNK] red [MASK] boat"),
        ({"do_lower_case": False}, "[UNK] R ##e ##d [MASK] boat"),
        ({"model_max_length": 4}, "cafe red"),
        ({"max_len": 4, "truncation_side": "left"}, "[MASK] boat"),
        ({"model_max_length": 1e30}, "cafe red [MASK] boat"),
        ({"split_special_tokens": True}, "cafe red [UNK] m ##a ##s ##k [UNK] boat"),
    ],
)
@pytest.mark.parametrize("has_json", [False, True])
def test_the_tokenizer_s_settings(tiny, settings, expected, has_json):
    if has_json:
        other = tokenizers.BertWordPieceTokenizer(str(tiny.folder / "vocab.txt"), lowercase=False)
        other.enable_truncation(3)
        other.enable_padding(length=30)
        other.save(str(tiny.folder / "tokenizer.json"))
    write_json(tiny.folder / "tokenizer_config.json", settings)
    assert tokens(tiny.folder, "café Red [MASK] boat") == expected


@pytest.mark.parametrize(
    ("file", "contents"),
    [
        ("added_tokens.json", {"rice": 8}),
        ("special_tokens_map.json", {"additional_special_tokens": ["rice"]}),
        ("tokenizer_config.json", {"added_tokens_decoder": {"8": {"content": "rice"}}}),
    ],
)
def test_added_tokens_are_found_inside_words(tiny, file, contents):
    write_json(tiny.folder / file, contents)
    assert tokens(tiny.folder, "price") == "p rice"


def test_the_settings_of_sentence_transformers(tiny):
    folder = tiny.folder
    tiny.add_modules(MEAN)
    write_json(folder / "tokenizer_config.json", {"do_lower_case": False, "model_max_length": 3})
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 5, "do_lower_case": True})
    write_json(folder / "config_sentence_transformers.json", {"prompts": {"query": "the "}})
    assert tokens(folder, "Red BOAT rice rice") == "red boat rice"
    edit_json(folder / "config_sentence_transformers.json", default_prompt_name="query")
    assert tokens(folder, "Red BOAT rice rice") == "the red boat"
    edit_json(folder / "1_Pooling" / "config.json", include_prompt=False)
    assert_refused(folder, "include_prompt")


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("config.json", {"model_type": "gpt2"}, "'gpt2', but the supported architectures are bert"),
        ("config.json", {"model_type": None}, "model_type in config.json is None"),
        ("config.json", {"auto_map": {"AutoModel": "a.B"}}, "remote code"),
        ("config.json", {"is_decoder": True}, "is_decoder"),
        ("config.json", {"position_embedding_type": "relative_key"}, "relative_key"),
        ("config.json", {"hidden_act": "mish"}, "mish"),
        ("config.json", {"hidden_size": "wide"}, "hidden_size is 'wide'"),
        ("config.json", {"num_attention_heads": 5}, "5 heads"),
        ("config.json", {"num_hidden_layers": 3}, r"'encoder.layer.2.attention.*' is missing"),
        ("config.json", {"intermediate_size": 8}, r"shape \(40, 24\), but .* needs \(8, 24\)"),
        ("config.json", {"vocab_size": 2**31}, "word_embeddings.weight' has the shape"),
        ("config.json", {"architectures": ["BertForTokenClassification"]}, "classifier.weight"),
        ("tokenizer_config.json", {"auto_map": ["a.B"]}, "remote code"),
        ("tokenizer_config.json", {"tokenizer_class": "BertJapaneseTokenizer"}, "Japanese"),
        ("tokenizer_config.json", {"tokenizer_class": "PhobertTokenizer"}, "Phobert"),
        ("tokenizer_config.json", {"cls_token": "[START]"}, r"lacks the token \[START\]"),
        ("tokenizer_config.json", {"model_max_length": 2}, "leaves no room"),
        ("sentence_bert_config.json", {"model_args": {"a": 1}}, "model_args"),
        ("1_Pooling/config.json", {"pooling_mode": "median"}, "median"),
        ("2_Dense/config.json", {"activation_function": "torch.nn.Mish"}, "Mish"),
        ("2_Dense/config.json", {"module_input_name": "token_embeddings"}, "token_embeddings"),
        ("2_Dense/config.json", {"bias": True}, "'2_Dense/linear.bias' is missing"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*vocab.txt may be cut off")
def test_what_cannot_be_done_exactly_is_refused(tiny, file, changes, message):
    dense = ("Dense", {"out_features": 2, "bias": False}, {"linear.weight": tiny.draw(2, SIZE)})
    tiny.add_modules(MEAN, dense)
    edit_json(tiny.folder / file, **changes)
    assert_refused(tiny.folder, message)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"type": "sentence_transformers.models.CNN", "path": ""}, "CNN is not supported"),
        ({"type": "custom.Pooling", "path": ""}, "custom.Pooling is remote code"),
        ({"type": "sentence_transformers.models.Pooling", "path": ""}, "must start with"),
        ({"type": "sentence_transformers.models.Transformer", "path": ".."}, "outside its folder"),
        ({}, "modules.json .* is damaged"),
    ],
)
def test_other_modules_are_refused(tiny, entry, message):
    write_json(tiny.folder / "modules.json", [entry])
    assert_refused(tiny.folder, message)


@pytest.mark.parametrize("fraction", [0, 0.001, 0.5, 0.99])
@pytest.mark.parametrize("file", ["model.safetensors", "config.json", "tokenizer.json"])
def test_a_file_that_is_cut_off(tmp_path, file, fraction):
    path = Tiny(tmp_path, "xlm-roberta").folder / file
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    assert_refused(tmp_path, f"{path.stem}.* is cut off")


@pytest.mark.parametrize("file", ["model.safetensors", "config.json", "vocab.txt"])
def test_a_missing_file(tiny, file):
    (tiny.folder / file).unlink()
    assert_refused(tiny.folder, f"it has no .*{file}")


def test_integer_weights_are_refused(tiny):
    tiny.tensors["pooler.dense.bias"] = np.zeros(SIZE, np.int8)
    tiny.write()
    assert_refused(tiny.folder, "pooler.dense.bias' is of the type I8")


def test_pickles_are_refused(tiny):
    weights = tiny.folder / "model.safetensors"
    weights.write_bytes(pickle.dumps(tiny.tensors, 2))
    assert_refused(tiny.folder, "model.safetensors is a pickle")
    renamed = shutil.move(weights, tiny.folder / "pytorch_model.bin")
    assert_refused(tiny.folder, "pytorch_model.bin is a pickle")
    assert_refused(renamed, "is a pickle")


def test_other_files_are_no_encoders(tiny, tmp_path):
    assert_refused(tiny.folder / "model.safetensors", "give its folder")
    x = sampan.layer.data("x", sampan.data_type.dense_vector(1))
    sampan.Model(x, sampan.parameters.create(x)).save(tmp_path / "plain")
    assert_refused(tmp_path / "plain", "no encoder; read it with Model.load")
    sampan.tasks.Tagger(tiny.folder, epochs=1).fit([["a", "b"]], [[0, 1]]).save(tmp_path / "tagger")
    assert_refused(tmp_path / "tagger", "no encoder; read it with tasks.load")
    load(tiny.folder).save(tmp_path / "saved")
    model = sampan.Model.load(tmp_path / "saved")
    model.metadata["encoder"]["tokenizer"]["json"] = "{"
    model.save(tmp_path / "saved")
    assert_refused(tmp_path / "saved", "is damaged")


def test_bad_arguments(tiny):
    with pytest.raises(sampan.Error, match="precision is 'int4'"):
        load(tiny.folder, "int4")
    with pytest.raises(sampan.Error, match="revision is for names on the hub"):
        load(tiny.folder, revision="main")
    for path in (tiny.folder / "absent", str(tiny.folder / "absent")):
        with pytest.raises(OSError, match="no such file or folder"):
            load(path)


@pytest.mark.parametrize("kind", ["bert", "mpnet", "roberta", "xlm-roberta"])
def test_files_that_were_saved_on_windows(tmp_path, kind):
    Tiny(tmp_path, kind)
    texts = [*TEXTS, "[PAD] <s>"]
    expected = load(tmp_path).tokenize(texts).to_lists()
    for path in [*tmp_path.glob("*.json"), *tmp_path.glob("*.txt")]:
        path.write_text(path.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    assert load(tmp_path).tokenize(texts).to_lists() == expected


def test_a_vocabulary_that_is_cut_off(tiny):
    path = tiny.folder / "vocab.txt"
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.warns(UserWarning, match="122 tokens.* 129 rows.*vocab.txt may be cut off"):
        load(tiny.folder)


def test_a_panic_of_the_tokenizers_library_is_an_error(tmp_path):
    Tiny(tmp_path, "xlm-roberta")
    path = tmp_path / "tokenizer.json"
    pieces = [{"SpecialToken": {"id": "absent", "type_id": 0}}]
    template = {"type": "TemplateProcessing", "single": pieces, "pair": [], "special_tokens": {}}
    edit_json(path, post_processor=template)
    with pytest.raises(sampan.Error, match="tokenizer"):
        load(tmp_path).embed(["the boat"])
    edit_json(path, normalizer={"type": "Precompiled", "precompiled_charsmap": None})
    with pytest.raises(sampan.FormatError, match="tokenizer is cut off or damaged"):
        load(tmp_path)
