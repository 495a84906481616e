"""What an Encoder computes, against NumPy."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

import sampan
from sampan import _core, data_type, layer
from sampan.pretrained import _batching, _progress, _tokenizer, load
from sampan.pretrained._spans import spans_of
from tiny_encoders import KINDS, LABELS, POSITIONS, SIZE, TEXTS, Tiny, assert_close

PRECISIONS = ["float32", "bfloat16", "int8"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_vector_is_the_mean_of_the_states(tmp_path, kind):
    tiny = Tiny(tmp_path, kind)
    encoder = load(tmp_path)
    ids = encoder.tokenize(TEXTS)
    assert ids.lengths[[1, 3]].tolist() == [2, POSITIONS - tiny.offset]
    assert_close(encoder.embed(TEXTS), [tiny.states(row).mean(0) for row in ids])
    assert encoder.labels == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_sequence_classifier_gives_logits_and_still_embeds(tmp_path, kind):
    tiny = Tiny(tmp_path, kind, "sequence")
    encoder = load(tmp_path)
    ids = encoder.tokenize(TEXTS)
    assert_close(encoder.score(TEXTS), [tiny.logits(row) for row in ids])
    assert_close(encoder.embed(TEXTS), [tiny.states(row).mean(0) for row in ids])
    assert encoder.labels == LABELS


@pytest.mark.parametrize("kind", KINDS)
def test_a_pair_has_its_marks_and_segments(tmp_path, kind):
    tiny = Tiny(tmp_path, kind, "sequence", labels=["relevance"])
    encoder = load(tmp_path)
    for second in ("red rice", ""):
        a, b = encoder.tokenize(["the boat", second]).to_lists()
        ids = a + [a[-1]] * bool(tiny.offset) + b[1:]
        segments = [0] * len(a) + [1] * (len(b) - 1) if kind == "bert" else 0
        found_ids, found_segments = encoder.tokenize_pairs([("the boat", second)])
        assert found_ids.to_lists() == [ids]
        assert found_segments.to_lists() == [segments or [0] * len(ids)]
        expected = tiny.logits(ids, segments)
        assert_close(encoder.score([("the boat", second), "rice"])[0], expected)
        assert_close(encoder.score(np.array([["the boat", second]]))[0], expected)


def test_the_longer_half_of_a_pair_is_cut(tmp_path):
    Tiny(tmp_path, head="sequence")
    fitting, long = "rice " * (POSITIONS - 5), "rice " * 999
    pairs = [("the boat", long), ("the boat", fitting), (long, "the boat"), (fitting, "the boat")]
    scores = load(tmp_path).score(pairs)
    np.testing.assert_array_equal(scores[::2], scores[1::2])


@pytest.mark.parametrize("kind", KINDS)
def test_spans_follow_the_likeliest_labels(tmp_path, kind):
    tiny = Tiny(tmp_path, kind, "token", labels=["B-X", "B-Y", "B-Z"])  # a span for each token
    encoder = load(tmp_path)
    for ids, spans in zip(encoder.tokenize(TEXTS), encoder.tag(TEXTS), strict=True):
        odds = np.exp(tiny.logits(ids)[1:-1])
        assert [span.label for span in spans] == ["XYZ"[best] for best in odds.argmax(1)]
        assert [span.score for span in spans] == pytest.approx(odds.max(1) / odds.sum(1), abs=1e-4)


def test_spans_count_characters(tmp_path):
    Tiny(tmp_path, head="token", labels=["B-X"])
    assert load(tmp_path).tag(["😍  Café boat"]) == [
        [(0, 1, "X", 1), (3, 7, "X", 1), (8, 12, "X", 1)]
    ]


def test_neighbours_of_one_type_are_joined():
    tags = ["B-Y", "I-X", "I-X", "B-X", "I-X", "I-Y", "O", "I-Y", "I-Y"]
    logits = np.log(np.where(np.equal.outer(tags, LABELS), 6, 1))
    logits[2, 2] = np.log(16)
    offsets = [(2 * i, 2 * i + 1) for i in range(9)]
    encoding = SimpleNamespace(special_tokens_mask=[1, *[0] * 7, 1], offsets=offsets)
    spans = spans_of(encoding, logits, LABELS)
    assert [span[:3] for span in spans] == [(2, 5, "X"), (6, 9, "X"), (10, 11, "Y"), (14, 15, "Y")]
    assert [span.score for span in spans] == pytest.approx([0.7, 0.6, 0.6, 0.6])


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(("kind", "head"), [("bert", None), ("mpnet", "sequence")])
def test_a_result_has_the_same_bits_in_any_batch(tmp_path, monkeypatch, precision, kind, head):
    Tiny(tmp_path, kind, head).add_modules(("Pooling", {"pooling_mode": "mean"}), ("Normalize", {}))
    encoder = load(tmp_path, precision)
    infer = encoder.score if head else encoder.embed
    alone = np.concatenate([infer([text]) for text in TEXTS] * 7)
    np.testing.assert_array_equal(infer(TEXTS * 7), alone)
    np.testing.assert_array_equal(infer(TEXTS * 280), np.concatenate([alone] * 40))  # in streams
    monkeypatch.setattr(_batching, "TOKENS_PER_THREAD", 40)
    monkeypatch.setattr(_batching, "STREAM_TOKENS", 10)
    monkeypatch.setattr(_tokenizer, "_CHUNK_TEXTS", 8)
    sampan.init(threads=1)
    np.testing.assert_array_equal(infer(text for text in TEXTS * 7), alone)
    assert encoder.precision == precision
    exact = getattr(load(tmp_path), infer.__name__)(TEXTS * 7)
    assert (precision != "float32") == (0 < np.abs(alone - exact).max() < 0.2)


@pytest.mark.parametrize(
    "column",
    [
        tuple,
        iter,
        np.array,
        lambda x: np.array(x, object),
        pa.array,
        lambda x: pa.chunked_array([x]),
    ],
)
def test_texts_come_in_any_column(tiny, column):
    encoder = load(tiny.folder)
    np.testing.assert_array_equal(encoder.embed(column(TEXTS)), encoder.embed(TEXTS))
    assert encoder.tokenize(column(TEXTS)).to_lists() == encoder.tokenize(TEXTS).to_lists()


def test_no_texts_give_no_rows(tmp_path):
    tagger = load(Tiny(tmp_path / "a", head="token").folder)
    assert (tagger.embed([]).shape, tagger.embed([]).dtype) == ((0, SIZE), np.float32)
    assert tagger.tag([]) == tagger.tokenize([]).to_lists() == []
    assert load(Tiny(tmp_path / "b", head="sequence").folder).score([]).shape == (0, len(LABELS))


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("the boat", "single str 'the boat'.*brackets"),
        (None, "texts is a NoneType"),
        ({"a", "b"}, "texts is a set"),
        (pa.table({"text": ["a"]}), "texts is a Table, but must be a list or one column"),
        (["a", None], "text 1 is None"),
        (pa.array(["a", None]), "text 1 is None"),
        (["a"] * 3000 + [float("nan")], "text 3000 is nan"),
        ([b"a"], "text 0 is b'a'"),
        ([("a", "b")], "text 0 is .*, but must be a string$"),
        (["a"] * 3000 + ["b\udcffc"], r"text 3000 holds the lone surrogate '\\udcff'"),
    ],
)
def test_bad_texts_are_named(tiny, texts, message):
    with pytest.raises(sampan.Error, match=message):
        load(tiny.folder).embed(texts)


@pytest.mark.parametrize("item", [("a",), ("a", "b", "c"), ("a", None), ("a", "\ud800")])
def test_bad_pairs_are_named(tmp_path, item):
    with pytest.raises(sampan.DataError, match="score: text 1 "):
        load(Tiny(tmp_path, head="sequence").folder).score(["a", item])


@pytest.mark.parametrize(
    ("head", "call", "advice"),
    [(None, "score", "embed"), (None, "tag", "embed"), ("token", "score", "use tag")],
)
def test_a_call_needs_its_head(tmp_path, head, call, advice):
    with pytest.raises(sampan.ModelError, match=f"{call} needs a .* head.*{advice}"):
        getattr(load(Tiny(tmp_path, head=head).folder), call)(["a"])


def test_memory_does_not_grow_with_the_texts(tmp_path, no_garbage):
    encoder = load(Tiny(tmp_path, head="sequence", labels=["a"]).folder)

    def peaks(count):
        tracemalloc.start()
        encoder.score("the red boat" for _ in range(count))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([peak, _core.memory_statistics()["live_bytes"]])

    few = peaks(5000)
    assert (peaks(30_000) < 1.5 * few).all()


def test_only_long_work_shows_progress(tiny, monkeypatch, capsys):
    encoder = load(tiny.folder)
    monkeypatch.setattr("sampan.trainer._progress.is_watched", lambda: True)
    monkeypatch.setattr(_batching, "CALL_TOKENS", 100)
    for delay in (1e9, 0):
        monkeypatch.setattr(_progress, "DELAY_SECONDS", delay)
        encoder.embed(TEXTS * 40)
        assert ("200/200" in capsys.readouterr().err) == (delay == 0)


def test_threads_share_an_encoder(tiny):
    encoder = load(tiny.folder, "int8")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(encoder.embed, [TEXTS] * 16))
    np.testing.assert_array_equal(results, [encoder.embed(TEXTS)] * 16)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_an_encoder_is_saved_and_pickled_whole(tmp_path, kind, precision):
    encoder = load(Tiny(tmp_path / "model", kind, "sequence").folder, precision)
    encoder.save(tmp_path / "file")
    items = [*TEXTS, ("the boat", "rice")]
    for copy in (load(tmp_path / "file"), pickle.loads(pickle.dumps(encoder))):
        assert (copy.precision, copy.labels, repr(copy)) == (precision, LABELS, repr(encoder))
        np.testing.assert_array_equal(copy.score(items), encoder.score(items))
        np.testing.assert_array_equal(copy.embed(TEXTS), encoder.embed(TEXTS))
    assert load(tmp_path / "file", "float32").precision == "float32"


@pytest.mark.parametrize("head", [None, "sequence", "token"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_encoder_is_a_model_that_exports(tmp_path, kind, head):
    import onnx_runs

    tiny = Tiny(tmp_path / "model", kind, head)
    tiny.add_modules(("Pooling", {"pooling_mode": "mean"}), ("Normalize", {}))
    encoder = load(tiny.folder)
    encoder.save(tmp_path / "file")
    model = sampan.Model.load(tmp_path / "file")
    batch = [(ids, [0] * len(ids)) for ids in encoder.tokenize(TEXTS).to_lists()]
    if head != "token":
        expected = encoder.score(TEXTS) if head else encoder.embed(TEXTS)
        np.testing.assert_array_equal(model.predict(batch), expected)
    session = onnx_runs.session_of(model, tmp_path / "model.onnx")
    onnx_runs.assert_agree(model, session, batch, {"ids": 0, "segments": 1}, spare=2)


def ids_for(encoder, name="ids"):
    return layer.data(name, data_type.integer_value_sequence(encoder.vocabulary_size))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("trainable", [True, False])
def test_a_layer_starts_from_the_weights(tmp_path, kind, trainable):
    tiny = Tiny(tmp_path, kind)
    encoder = load(tmp_path)
    before, ids = encoder.embed(TEXTS), encoder.tokenize(TEXTS)
    states = encoder.layer(ids_for(encoder), trainable)
    cost = layer.sum_cost(layer.fc(states, 1))
    parameters = sampan.parameters.create(cost)
    first = sampan.infer(states, parameters, {"ids": ids})
    assert_close(first, np.concatenate([tiny.states(row) for row in ids]))
    old = {name: parameters[name] for name in parameters if name.startswith("encoder.")}
    sampan.trainer.SGD(cost, parameters, sampan.optimizer.AdamW()).train(lambda: [{"ids": ids}])
    assert {not np.array_equal(parameters[name], old[name]) for name in old} == {trainable}
    np.testing.assert_array_equal(encoder.embed(TEXTS), before)


def test_a_layer_of_an_int8_encoder_has_its_rounded_weights(tiny):
    encoder = load(tiny.folder, "int8")
    name = "encoder.layer.0.output.dense.weight"
    found = sampan.parameters.create(encoder.layer(ids_for(encoder)))[f"encoder.{name}"]
    assert 0 < np.abs(found.T - tiny.tensors[name]).max() < 0.01


def test_layers_share_weights_by_name(tiny):
    encoder = load(tiny.folder)
    a, b = (encoder.layer(ids_for(encoder, name)) for name in "ab")
    other = encoder.layer(ids_for(encoder, "c"), name="other")
    count = len(sampan.parameters.create(a))
    assert len(sampan.parameters.create([a, b])) == count
    assert len(sampan.parameters.create([a, other])) == 2 * count


def test_layers_that_cannot_share_weights_need_names(tiny, tmp_path):
    encoder, other = load(tiny.folder), load(Tiny(tmp_path / "other", seed=1).folder)
    ids = ids_for(encoder)
    for second in (encoder.layer(ids, trainable=False), other.layer(ids)):
        with pytest.raises(sampan.ModelError, match="use different names"):
            sampan.parameters.create([encoder.layer(ids), second])


def test_a_layer_can_be_pickled(tiny):
    encoder, name = load(tiny.folder), "embeddings.word_embeddings.weight"
    copy = pickle.loads(pickle.dumps(encoder.layer(ids_for(encoder))))
    found = sampan.parameters.create(copy)[f"encoder.{name}"]
    np.testing.assert_array_equal(found, tiny.tensors[name])


def test_a_layer_takes_segments_and_sub_sequences(tiny):
    encoder = load(tiny.folder)
    ids = layer.data("ids", data_type.integer_value_sub_sequence(encoder.vocabulary_size))
    segments = layer.data("segments", data_type.integer_value_sub_sequence(2))
    states = encoder.layer(ids, segments=segments)
    sample = ([[2, 7, 3], [2, 3]], [[0, 1, 1], [0, 1]])
    found = sampan.infer(states, sampan.parameters.create(states), [sample])
    assert_close(found, np.concatenate(list(map(tiny.states, *sample))))


@pytest.mark.parametrize("dropout", [True, False])
def test_a_layer_drops_values_in_training(tiny, dropout):
    encoder = load(tiny.folder)
    cost = layer.sum_cost(encoder.layer(ids_for(encoder), dropout=dropout))
    rule = sampan.optimizer.Momentum(learning_rate=0)
    trainer, events = sampan.trainer.SGD(cost, sampan.parameters.create(cost), rule), []
    trainer.train(lambda: [{"ids": encoder.tokenize(TEXTS)}] * 2, event_handler=events.append)
    assert len({event.cost for event in events if hasattr(event, "cost")}) == 1 + dropout


def test_a_layer_refuses_other_ids(tmp_path):
    encoder = load(Tiny(tmp_path, "mpnet").folder)
    small = layer.data("small", data_type.integer_value_sequence(2))
    with pytest.raises(sampan.ModelError, match=rf"sequence\({encoder.vocabulary_size}\)"):
        encoder.layer(small)
    with pytest.raises(sampan.ModelError, match="mpnet has none"):
        encoder.layer(ids_for(encoder), segments=small)


@pytest.mark.parametrize("threads", [1, 2, 3, 32])
@pytest.mark.parametrize(("count", "longest"), [(1, 9), (3, 512), (40, 30), (900, 40), (700, 512)])
def test_batches_hold_each_text_once_and_are_bounded(threads, count, longest):
    lengths = np.random.default_rng(count).integers(0, longest + 1, count).tolist()
    calls = list(_batching.calls(lengths, threads, 10**7))
    assert [text for call in calls for batch in call for text in batch] == list(range(count))
    for call in calls:
        sizes = [sum(lengths[text] for text in batch) for batch in call]
        assert sum(sizes) <= _batching.CALL_TOKENS * threads + longest
        assert max(sizes) <= 512 * (threads if len(call) == 1 else 1) + longest
        assert len(call) == 1 or len(call) >= 2 * threads  # no thread is left idle


def test_streams_pack_the_weights_once(tiny, no_garbage):
    def bytes_held(texts):
        before = _core.memory_statistics()["live_bytes"]
        encoder = load(tiny.folder)
        encoder.embed(texts)
        return _core.memory_statistics()["live_bytes"] - before

    assert bytes_held(TEXTS * 400) == pytest.approx(bytes_held(TEXTS), rel=0.1)


def test_an_error_in_one_stream_is_raised(tiny):
    encoder = load(tiny.folder)
    good, bad = (encoder._tokenizer._backend.encode("the boat") for _ in range(2))
    bad.pad(POSITIONS + 1, pad_id=4)
    with pytest.raises(sampan.Error, match=str(POSITIONS + 1)):
        encoder._forward("embedding", [[good] * POSITIONS] * 5 + [[bad], [good]], False)
