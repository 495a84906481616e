"""Time one encoder workload in Sampan: time_encoder_sampan.py WORKLOAD_JSON."""

import json
import sys

import encoder_workloads as workloads
import sampan


def main() -> None:
    w = json.loads(sys.argv[1])

    def fit(texts: list[str], labels: list[int]) -> None:
        model = sampan.tasks.TextClassifier(
            encoder=w["model"], epochs=1, batch_size=workloads.BATCH, validation=0
        )
        model.fit(texts, labels)

    if w["task"] == "fit":
        seconds, outputs = workloads.clock_fit(fit, w)
    else:
        encoder = sampan.pretrained.load(w["model"], precision=w["precision"])
        infer, calls = getattr(encoder, w["task"]), workloads.calls(w)
        infer(calls[0][:4])
        # Two passes or more, as a peer's best variant gets.
        first, _ = workloads.clock(infer, calls)
        seconds, outputs = workloads.clock(infer, calls, w["least"])
        seconds = min(first, seconds)
    print(json.dumps({"times": {"": seconds}, "outputs": outputs}))


if __name__ == "__main__":
    main()
