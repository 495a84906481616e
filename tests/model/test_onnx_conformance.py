"""The networks of the conformance cases give the same outputs in ONNX Runtime, or are refused."""

import fnmatch
import zlib

import numpy as np
import pytest

import sampan
from conformance import harness
from conformance.feed import Feed, Sample
from onnx_runs import assert_agree, session_of

# The other topics vary the training, and their outputs are costs.
TOPICS = sorted(
    {path.name for path in (harness.HERE / "expected").iterdir()}
    - {"costs", "evaluators", "optimizers"}
)
CASES = {name: case for topic in TOPICS for name, case in harness.discover(topic).items()}
# Its batches bring their own image extent, while an export has the declared one.
del CASES["v011/image_size_from_the_data"]

REFUSED = """
    *nested* generation/* core/sampling_id* core/selective_fc*
    image/batch_norm_batch_stats_at_inference math/trans* models/deep_bidirectional_tagger
    models/speech_recogniser sequence/pooling_max_index sequence/seq_reshape* structured/*ctc*
    structured/crf structured/crf_weighted structured/crf_decoding_with_label structured/hsigmoid*
    structured/nce* v011/detection_output v011/kmax* v011/priorbox v011/resize v011/roi_pool
    v011/scale_sub_region v011/seq_slice* v011/sub_seq
"""


class SampleOfLength(Sample):
    def __init__(self, rng, length):
        super().__init__(rng)
        self._length = length

    def skeleton(self, layout):
        return [None] * self._length if len(layout.levels) == 1 else super().skeleton(layout)


def batch_of(feed, rng, lengths):
    samples = [SampleOfLength(rng, length) for length in lengths]
    return [tuple(draw(sample) for draw in feed._draws) for sample in samples]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", CASES)
def test_network(name, tmp_path):
    rng = np.random.RandomState(zlib.crc32(name.encode()))
    feed = Feed(sampan, rng)
    case = CASES[name](sampan, feed)
    outputs = case.outputs or case.costs[0].parents[:1]
    parameters = sampan.parameters.create(outputs)
    harness._randomize(parameters, case.ranges, rng)
    model = sampan.Model(list(outputs), parameters)
    if any(fnmatch.fnmatchcase(name, pattern) for pattern in REFUSED.split()):
        with pytest.raises(sampan.ModelError, match=r"layer '.+' .*cannot be exported to ONNX"):
            model.export_onnx(tmp_path / "model.onnx")
        assert not list(tmp_path.iterdir())
        return
    session = session_of(model, tmp_path / "model.onnx")
    assert_agree(model, session, feed.batch(5), feed.feeding)
    assert_agree(model, session, batch_of(feed, rng, [0, 1, 4, 0, 2]), feed.feeding, spare=2)
    assert_agree(model, session, batch_of(feed, rng, [0]), feed.feeding)
