"""Classic `paddle.trainer`: the config parser and data providers."""
