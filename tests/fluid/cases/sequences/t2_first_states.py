"""First states for the LSTM and the GRU, and the GRU's origin_mode."""

from paddle.fluid import layers


def case(t):
    first, cell = t.rows("first", 2), t.rows("cell", 2)
    lstm, _ = layers.dynamic_lstm(t.rows("x", 8, lod=1), 8, h_0=first, c_0=cell)
    t.fit(
        lstm,
        layers.dynamic_gru(t.rows("y", 6, lod=1), 2, h_0=first, origin_mode=True, is_reverse=True),
    )
