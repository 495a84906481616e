#pragma once

#include "sampan/layers/layer.h"

// Each family of layers has a file, and a function here that lists its rules.

namespace sampan {

Rules dense_rules();
Rules row_function_rules();
Rules row_product_rules();
Rules row_norm_rules();
Rules wide_rules();
Rules structured_rules();
Rules sequence_rules();
Rules recurrent_rules();
Rules convolution_rules();
Rules cost_rules();
Rules ctc_rules();
Rules image_function_rules();
Rules detection_rules();
Rules transformer_rules();

Var apply_op(Layer& layer, std::string_view name);
Var own_parameter(Layer& layer);

// x plus the bias of a layer of terms, if that is one number for each channel.
Var with_channel_bias(Layer& layer, Var x);

}  // namespace sampan
