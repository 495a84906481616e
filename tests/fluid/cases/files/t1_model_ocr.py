"""Saved by the original: from pixels to greedy CTC labels."""

from paddle.fluid import layers


def make(t):
    x = layers.pool2d(
        layers.conv2d(t.reals("pixel", [1, 4, 13]), 2, 3, padding=1, act="relu"),
        2,
        pool_stride=2,
        ceil_mode=True,
    )
    steps = layers.fc(layers.im2sequence(x, [2, 1]), 9)
    scores = layers.fc([layers.dynamic_gru(steps, 3, is_reverse=back) for back in (False, True)], 5)
    t.save_model(["pixel"], [layers.ctc_greedy_decoder(scores, blank=4), scores], spread=1.0)


def case(t):
    t.reals("pixel", [1, 4, 13])
    t.run_model()
