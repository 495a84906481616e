"""The transformer's encoder."""

from sampan import activation, layer
from sampan._graph.builder import Act
from sampan._graph.call import Call, choose_name
from sampan._graph.layer import Layer
from sampan._graph.names import atomic


@atomic
def transformer_encoder(
    input: Layer,
    num_layers: int,
    num_heads: int,
    inner_size: int,
    act: Act = None,
    dropout: float = 0,
    causal: bool = False,
    norm_first: bool = False,
    epsilon: float = 1e-5,
    name: str | None = None,
) -> Layer:
    """A stack of blocks, each of self-attention and then two dense layers.

    Both halves of a block are added to their input, and have a layer norm. The result has the size
    and the level of `input`.

    Args:
        input: A sequence of vectors. Add `layer.position_embedding` to it if their order matters.
        num_layers: The number of blocks.
        num_heads: Must divide the input's size.
        inner_size: The size of a block's first dense layer.
        act: That layer's activation; Gelu by default.
        dropout: The rate for the attention weights, and for the result of each half.
        causal: Whether a step sees only itself and the steps before it.
        norm_first: Normalise the input of each half, and once more at the end, instead of each
            sum as BERT does. A deep stack then trains from scratch without a warm-up.
        epsilon: Of the layer norms.
        name: The prefix of the layers' names.
    """
    name = choose_name("transformer_encoder", name, "transformer_encoder")
    call = Call(f"transformer_encoder '{name}'")
    x = call.read("input", input)
    call.need_level("input", x)
    inner_size = call.whole("inner_size", inner_size)
    norm_first = call.flag("norm_first", norm_first)

    def attend(x: Layer, name: str) -> Layer:
        return layer.self_attention(x, num_heads, causal, dropout, name)

    def feed_forward(x: Layer, name: str) -> Layer:
        inner = layer.fc(x, inner_size, activation.Gelu() if act is None else act, f"{name}_inner")
        return layer.fc(inner, x.size, activation.Linear(), name)

    def norm(x: Layer, name: str) -> Layer:
        return layer.layer_norm(x, name=f"{name}_norm", epsilon=epsilon)

    for number in range(call.whole("num_layers", num_layers)):
        for half, stem in ((attend, "attention"), (feed_forward, "dense")):
            own = f"{name}_{number}_{stem}"
            y = half(norm(x, own) if norm_first else x, own)
            if dropout:
                y = layer.dropout(y, dropout, f"{own}_dropout", upscale=True)
            y = layer.addto([x, y], name=f"{own}_sum")
            x = y if norm_first else norm(y, own)
    return norm(x, name) if norm_first else x
