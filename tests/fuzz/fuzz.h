#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// The loaders' fuzz targets. SAMPAN_FUZZ_TARGET chooses one: description, merged_model, model_file
// or value_file. Whatever the input, a target must return, soon and within its memory.

namespace sampan::fuzz {

enum class Target : char { kDescription, kMergedModel, kModelFile, kValueFile };

Target chosen_target();

// A changed copy of an input. Most changes keep its JSON well-formed and its length field true, and
// so reach further than random bytes do.
std::string mutated(std::string_view input, std::uint64_t seed);

}  // namespace sampan::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);
