"""Weights in bfloat16 and int8, against docs/precision.md written out in NumPy."""

import gc
import json
import pickle
import struct

import numpy as np
import pytest
from test_damaged_files import mutations

import sampan as paddle
from engine_case import NESTED, PASSES, SEQUENCES, Case, disabled
from file_layout import VERSION_2, sealed, take_apart
from onnx_runs import assert_agree, session_of
from sampan import _core, activation, attr, cli, data_type, layer, networks
from sampan.parameters import Parameters

LINEAR = activation.Linear()
both_precisions = pytest.mark.parametrize("precision", ["bfloat16", "int8"])


def integers_and_scales(weights):
    scales = np.abs(weights).max(0) / np.float32(127)
    return np.rint(weights / np.where(scales == 0, 1, scales)), scales


def rounded(weights, precision):
    if precision == "int8":
        return np.multiply(*integers_and_scales(weights))
    fraction, exponent = np.frexp(weights)
    return np.ldexp(np.rint(fraction * 256) / 256, exponent)


def product(x, weights, precision):
    """Return one row times a matrix."""
    x = np.float32(x)
    if precision == "bfloat16":
        return x @ rounded(weights, precision)
    low, high = x.min(initial=0), x.max(initial=0)
    step = high / np.float32(255) - low / np.float32(255)
    inverse = 1 / step if step else step
    zero = np.rint(-low * inverse)
    levels = np.minimum(np.rint(x * inverse) + zero, 255)
    integers, scales = integers_and_scales(weights)
    return np.float32((levels - zero).astype(int) @ integers.astype(int)) * (step * scales)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def check(case, output, precision, reference):
    """`reference` takes a sample's columns, the parameters and the product, and gives rows."""
    parameters = case.parameters(output)
    expected = [
        row
        for sample in case.samples
        for row in reference(*sample, parameters, lambda x, w: product(x, w, precision))
    ]
    for off in ("", "all", *PASSES):
        with disabled(off):
            model = paddle.Model(output, parameters).with_precision(precision)
            found = model.predict(case.samples)
        assert model.precision == precision
        np.testing.assert_allclose(getattr(found, "values", found), expected, 0, 3e-6, err_msg=off)


def types_in(data):
    """Return the type of each parameter of a file."""
    return {
        k: v["dtype"]
        for k, v in take_apart(data)[0].items()
        if not k.startswith(("__metadata__", "__state__"))
    }


@both_precisions
@pytest.mark.parametrize("kind", ["fc", "transposed", "operator"])
def test_a_product(kind, precision):
    case, own = Case(), attr.Param("w")
    x = case.data(21, low=-0.3)
    case.columns["data0"][1] = np.zeros(21)
    output = {
        "fc": lambda: layer.fc(x, 70, LINEAR, param_attr=own, bias_attr=False),
        "transposed": lambda: layer.mixed(70, layer.trans_full_matrix_projection(x, 70, own)),
        "operator": lambda: x @ layer.parameter((21, 70), own),
    }[kind]()
    flip = np.transpose if kind == "transposed" else np.asarray
    check(case, output, precision, lambda x, w, times: [times(x, flip(w["w"]))])


@both_precisions
def test_a_wide_embedding_is_projected(precision):
    case = Case()
    vectors = layer.embedding(case.ids(4, SEQUENCES), 64, param_attr=attr.Param("table"))
    output = layer.fc(vectors, 5, None, None, attr.Param("w"), attr.Param("b"))

    def reference(ids, w, times):
        return [np.tanh(times(w["table"][i], w["w"]) + w["b"][0]) for i in ids]

    check(case, output, precision, reference)


@both_precisions
def test_an_lstm(precision):
    def reference(steps, w, times):
        h = c = np.zeros(5)
        for x in steps:
            candidate, i, f, o = np.split(x + times(h, w["w"].reshape(5, 20)), 4)
            c = c * sigmoid(f) + np.tanh(candidate) * sigmoid(i)
            yield (h := np.tanh(c) * sigmoid(o))

    case = Case()
    output = layer.lstmemory(case.data(20, SEQUENCES), param_attr=attr.Param("w"), bias_attr=False)
    check(case, output, precision, reference)


@both_precisions
def test_a_gru(precision):
    def reference(steps, w, times):
        gates, state = (part.reshape(5, -1) for part in np.split(w["w"].ravel(), [50]))
        h = np.zeros(5)
        for x in steps:
            update, reset = np.split(sigmoid(x[:10] + times(h, gates)), 2)
            yield (h := h + update * (np.tanh(x[10:] + times(reset * h, state)) - h))

    case = Case()
    output = layer.grumemory(case.data(15, SEQUENCES), param_attr=attr.Param("w"), bias_attr=False)
    check(case, output, precision, reference)


@both_precisions
@pytest.mark.parametrize("nested", [False, True])
def test_a_group(nested, precision):
    def step(x):
        if nested:
            return layer.recurrent_group(cell, x)
        return cell(x)

    def cell(x):
        weights = [attr.Param("w"), attr.Param("u")]
        return layer.fc([x, layer.memory("h", 4)], 4, None, "h", weights, False)

    def reference(sample, w, times):
        for steps in sample if nested else [sample]:
            h = np.zeros(4)
            for x in steps:
                yield (h := np.tanh(times(x, w["w"]) + times(h, w["u"])))

    case = Case()
    x = layer.SubsequenceInput(case.data(3, NESTED)) if nested else case.data(3, SEQUENCES)
    check(case, layer.recurrent_group(step, x), precision, reference)


@both_precisions
def test_a_beam_search(precision):
    def step(token):
        own = [attr.Param(name, initial_std=1.0) for name in ("w", "u", "out")]
        h = layer.fc([token, layer.memory("h", 3, boot_layer=boot)], 3, None, "h", own[:2], False)
        return layer.fc(h, 5, activation.Softmax(), None, own[2], False)

    case = Case()
    boot = case.data(3)
    search = layer.beam_search(step, [layer.GeneratedInput(5, "table", 3)], 0, 1, 3, 4)
    w = case.parameters(search)
    generated = paddle.Model(search, w).with_precision(precision).generate(case.samples)
    for (start,), results in zip(case.samples, generated, strict=True):
        assert len(results) == 3
        for ids, score in results:
            h, total = start, 0
            for token, chosen in zip([0, *ids], ids, strict=False):
                h = product(w["table"][token], w["w"], precision) + product(h, w["u"], precision)
                logits = product(h := np.tanh(h), w["out"], precision)
                total += logits[chosen] - np.log(np.exp(logits).sum())
            assert score == pytest.approx(total, abs=1e-5)


@both_precisions
def test_what_stays_float32(precision):
    case, tied = Case(), attr.Param("tied")
    vectors = layer.embedding(case.ids(6), 4, param_attr=tied)
    outputs = [
        layer.mixed(6, layer.trans_full_matrix_projection(vectors, 6, tied)),
        layer.fc(case.sparse(7), 3),
        layer.fc(vectors, 1),
        layer.img_conv(case.data(9, height=3, width=3), 2, 2, num_channels=1),
        layer.fc(vectors, 2, name="short"),
    ]
    model = paddle.Model(outputs, case.parameters(outputs))
    short = model.with_precision(precision)
    types = types_in(short.__getstate__())
    assert types.pop("_short.w0") == {"bfloat16": "BF16", "int8": "I8"}[precision]
    assert set(types.values()) == {"F32"}
    same = map(np.array_equal, model.predict(case.samples), short.predict(case.samples))
    assert list(same) == [True] * 4 + [False]


@pytest.mark.parametrize(("rows", "expected"), [(2**16, "int8"), (2**16 + 1, "float32")])
def test_a_sum_that_could_overflow_stays_float32(rows, expected):
    output = layer.fc(layer.data("x", data_type.dense_vector(rows)), 2, LINEAR, "y", None, False)
    parameters = paddle.parameters.create(output)
    parameters["_y.w0"] = np.ones((rows, 2))
    model = paddle.Model(output, parameters).with_precision("int8")
    assert model.precision == expected
    np.testing.assert_allclose(model.predict([(np.ones(rows),)]), [[rows, rows]], rtol=1e-6)


@both_precisions
def test_a_weight_that_is_not_finite_spoils_its_column_and_is_named(precision):
    case = Case()
    output = layer.fc(case.data(3), 3, LINEAR, "y")
    parameters = case.parameters(output)
    parameters["_y.w0"] = np.array([[1, 0, 1], [np.nan, 0, 2], [3, 0, 3]])
    found = paddle.Model(output, parameters).with_precision(precision).predict(case.samples)
    assert (np.isnan(found) == [True, False, False]).all()
    best = paddle.Model(layer.max_id(output), parameters).with_precision(precision)
    with pytest.raises(paddle.NumericError, match=r"parameter '_y\.w0'"):
        best.predict(case.samples)


class Encoder:
    def __init__(self, size=8):
        self.case = Case()
        x = layer.embedding(self.case.ids(7, SEQUENCES), size)
        encoded = networks.transformer_encoder(x, 1, 2, 2 * size)
        self.output = networks.simple_gru(encoded, size)
        self.parameters = self.case.parameters(self.output)
        self.model = paddle.Model(self.output, self.parameters, {"classes": ["a"]})

    def predict(self, model):
        return model.predict(self.case.samples).values


@pytest.mark.parametrize(("precision", "share"), [("bfloat16", 0.6), ("int8", 0.4)])
def test_a_file_is_smaller_and_gives_the_same_bits(precision, share, tmp_path, capsys):
    net, whole, short = Encoder(64), tmp_path / "whole", tmp_path / "short"
    exact = net.predict(net.model)
    expected = net.predict(net.model.with_precision(precision))
    assert 0 < np.abs(expected - exact).max() < 0.05
    net.model.save(whole)
    net.model.save(short, precision=precision)
    np.testing.assert_array_equal(net.predict(net.model), exact)
    assert short.stat().st_size < share * whole.stat().st_size
    loaded = paddle.Model.load(short)
    for model in (
        loaded,
        paddle.Model.load(whole, precision=precision),
        paddle.Model.load(short, precision=precision),
        pickle.loads(pickle.dumps(loaded)),
    ):
        assert (model.precision, model.metadata) == (precision, {"classes": ["a"]})
        np.testing.assert_array_equal(net.predict(model), expected)
        assert model.__getstate__() == short.read_bytes()
    assert cli.main(["inspect", str(short)]) == 0
    assert "self_attention" in capsys.readouterr().out


@both_precisions
def test_these_files_have_no_short_weights(precision, tmp_path):
    net, path = Encoder(), tmp_path / "file"
    net.model.save(tmp_path / "short", precision)
    table = layer.embedding(net.case.ids(3), 2)
    for save in (
        net.model.save,
        paddle.Model.load(tmp_path / "short", "float32").save,
        Parameters.load(tmp_path / "short").save,
        paddle.Model(table, paddle.parameters.create(table)).with_precision(precision).save,
    ):
        save(path)
        assert set(types_in(path.read_bytes()).values()) == {"F32"}


@both_precisions
def test_loaded_parameters_and_the_export_have_the_rounded_weights(precision, tmp_path):
    case = Case()
    output = layer.fc(case.data(9), 4, name="y")
    whole = case.parameters(output)
    paddle.Model(output, whole).save(tmp_path / "file", precision)
    whole["_y.w0"] = rounded(whole["_y.w0"], precision)
    loaded = Parameters.load(tmp_path / "file")
    np.testing.assert_array_equal(loaded["_y.w0"], whole["_y.w0"])
    session = session_of(paddle.Model.load(tmp_path / "file"), tmp_path / "model.onnx")
    assert_agree(paddle.Model(output, whole), session, case.samples, {"data0": 0})


@pytest.mark.usefixtures("no_garbage")
def test_the_engine_holds_fewer_bytes(tmp_path):
    def held(precision):
        gc.collect()
        before = _core.memory_statistics()["live_bytes"]
        model = paddle.Model.load(tmp_path / "file", precision)
        model.predict([(np.ones(512),)])
        return _core.memory_statistics()["live_bytes"] - before

    output = layer.fc(layer.data("x", data_type.dense_vector(512)), 512)
    paddle.Model(output, paddle.parameters.create(output)).save(tmp_path / "file")
    whole = held(None)
    assert whole >= 4 * 512**2
    assert held("bfloat16") < 0.55 * whole
    assert held("int8") < 0.3 * whole


@pytest.mark.parametrize("precision", ["int4", "INT8", 8])
def test_an_unknown_precision_is_refused(precision, tmp_path):
    model = paddle.Model.load(VERSION_2 / "int8.sampan")
    for call in (
        model.with_precision,
        lambda precision: model.save(tmp_path / "file", precision),
        lambda precision: paddle.Model.load(VERSION_2 / "int8.sampan", precision),
    ):
        with pytest.raises(paddle.ModelError, match=r"precision is .*'bfloat16'"):
            call(precision)
    assert not list(tmp_path.iterdir())


@both_precisions
def test_a_model_of_version_2_predicts_what_it_did(precision):
    model = paddle.Model.load(VERSION_2 / f"{precision}.sampan")
    recorded = json.loads((VERSION_2 / "predictions.json").read_text())
    assert model.precision == precision
    found = model.predict([(words,) for words in recorded["words"]])
    np.testing.assert_allclose(found, recorded[precision], atol=1e-5)


@both_precisions
def test_any_damage_is_found(precision, tmp_path):
    for data in mutations((VERSION_2 / f"{precision}.sampan").read_bytes(), 100):
        (tmp_path / "file").write_bytes(data)
        with pytest.raises(paddle.FormatError):
            paddle.Model.load(tmp_path / "file")


def load_sealed(header, values, folder):
    (folder / "file").write_bytes(sealed(header, values))
    return paddle.Model.load(folder / "file")


@both_precisions
@pytest.mark.parametrize(
    "blocks",
    [
        (4, 8, 0, 4, 3, 0),
        (4, 8, 0, 4, 5, 0),
        (4, 12, 0, 0, 0, 0),
        (-4, -8, 0, 4, 4, 0),
        (2**62 + 4, 8, 0, 4, 4, 0),
        (2**32, 2**32, 0, 4, 12, 0),
    ],
    ids=str,
)
def test_blocks_that_do_not_fit_are_refused(precision, blocks, tmp_path):
    with pytest.raises(paddle.FormatError, match="blocks or scales of 'gru' do not fit"):
        load_sealed(*with_gru_blocks(precision, blocks), tmp_path)


def with_gru_blocks(precision, blocks):
    header, values = take_apart((VERSION_2 / f"{precision}.sampan").read_bytes())
    start, end = header["__state__/blocks/gru"]["data_offsets"]
    assert struct.unpack("<6q", values[start:end]) == (4, 8, 0, 4, 4, 0)
    return header, values[:start] + struct.pack("<6q", *blocks) + values[end:]


def test_blocks_that_the_network_does_not_see_are_expanded(tmp_path):
    odd = load_sealed(*with_gru_blocks("bfloat16", (1, 47, 1, 1, 1, 0)), tmp_path)
    sound = paddle.Model.load(VERSION_2 / "bfloat16.sampan")
    np.testing.assert_allclose(odd.predict([([1, 2],)]), sound.predict([([1, 2],)]), rtol=1e-6)
    with pytest.raises(paddle.FormatError, match="scales of 'gru' do not fit"):
        load_sealed(*with_gru_blocks("int8", (1, 47, 1, 1, 1, 0)), tmp_path)


@pytest.mark.parametrize("name", ["__state__/blocks/gru", "__state__/scales/gru", "gru"])
def test_a_missing_part_of_short_weights_is_refused(name, tmp_path):
    header, values = take_apart((VERSION_2 / "int8.sampan").read_bytes())
    renamed = {key.replace("gru", "other") if key == name else key: header[key] for key in header}
    with pytest.raises(paddle.FormatError, match=r"damaged.*'gru'"):
        load_sealed(renamed, values, tmp_path)


@pytest.mark.parametrize(("part", "dtype", "shape"), [("blocks", "F64", 6), ("scales", "I8", 48)])
def test_a_part_of_another_type_is_refused(part, dtype, shape, tmp_path):
    header, values = take_apart((VERSION_2 / "int8.sampan").read_bytes())
    header[f"__state__/{part}/gru"].update(dtype=dtype, shape=[shape])
    with pytest.raises(paddle.FormatError, match=f"cannot have the type {dtype}"):
        load_sealed(header, values, tmp_path)


def test_nonsense_in_the_attributes_of_the_new_layers_raises_only_our_errors(tmp_path):
    header, values = take_apart((VERSION_2 / "int8.sampan").read_bytes())
    description, refused = json.loads(header["__metadata__"]["description"]), 0
    for record in description["layers"]:
        if record["type"] not in ("self_attention", "position_embedding", "layer_norm"):
            continue
        for key, sound in list(record["attrs"].items()):
            for odd in (None, -1, 0, 3, 0.5, 2**53, 2**63, 1e300, "x", []):
                record["attrs"][key] = odd
                header["__metadata__"]["description"] = json.dumps(description)
                try:
                    model = load_sealed(header, values, tmp_path)
                    model.with_precision("bfloat16").predict([([1, 2, 3],)])
                except paddle.Error:
                    refused += 1
            record["attrs"][key] = sound
    assert refused > 50
