from paddle.trainer_config_helpers import *

SIZE = len(open("words.dict").readlines())
TARGET = "_target_language_embedding"


def decoder_parts():
    """Return the step of the decoder, and its static inputs."""
    source = embedding_layer(data_layer("source", SIZE), 8,
                             param_attr=ParamAttr(name="_source_language_embedding"))
    backward = simple_gru(source, 8, reverse=True)
    encoded = concat_layer([simple_gru(source, 8), backward])
    keys = fc_layer(encoded, 8, act=LinearActivation(), bias_attr=False)
    start = fc_layer(first_seq(backward), 8)

    def step(encoded, keys, word):
        state = memory(name="state", size=8, boot_layer=start)
        context = simple_attention(encoded_sequence=encoded, encoded_proj=keys, decoder_state=state)
        with mixed_layer(size=24, layer_attr=ExtraAttr(error_clipping_threshold=50)) as gates:
            gates += full_matrix_projection(context)
            gates += full_matrix_projection(word)
        state = gru_step_layer(name="state", input=gates, output_mem=state, size=gates.size / 3)
        return fc_layer(state, SIZE, act=SoftmaxActivation())

    return step, [StaticInput(each, is_seq=True) for each in encoded, keys]
