#pragma once

#include <doctest/doctest.h>
#include <sampan/sampan.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <string_view>

// A file that is removed at the end of its scope.
class ScratchFile {
 public:
  ScratchFile() { close(mkstemp(path_.data())); }
  ~ScratchFile() { unlink(path_.c_str()); }
  const std::string& path() const { return path_; }

 private:
  std::string path_ = "/tmp/sampan-test-XXXXXX";
};

// Saves a description as a model file, with random values.
inline void save_random(std::string_view description, const ScratchFile& file) {
  paddle_gradient_machine machine = nullptr;
  REQUIRE(paddle_gradient_machine_create_for_inference(&machine, description.data(),
                                                       description.size()) == kPD_NO_ERROR);
  CHECK(paddle_gradient_machine_randomize_param(machine) == kPD_NO_ERROR);
  CHECK(paddle_gradient_machine_save(machine, file.path().c_str()) == kPD_NO_ERROR);
  paddle_gradient_machine_destroy(machine);
}

// Words through an LSTM, to three classes.
constexpr std::string_view kClassifier = R"({
  "layers": [
    {"name": "words", "type": "data", "size": 10, "attrs": {"kind": "index", "level": 1}},
    {"name": "gates", "type": "embedding", "size": 256, "inputs": ["words"], "weights": ["table"]},
    {"name": "lstm", "type": "lstmemory", "size": 64, "inputs": ["gates"], "weights": ["cell"]},
    {"name": "last", "type": "last_seq", "size": 64, "inputs": ["lstm"]},
    {"name": "classes", "type": "fc", "size": 3, "inputs": ["last"], "weights": ["w"], "act": "softmax"}],
  "parameters": [
    {"name": "table", "dims": [10, 256], "initial_std": 1},
    {"name": "cell", "dims": [64, 256], "initial_std": 0.1},
    {"name": "w", "dims": [64, 3], "initial_std": 0.1}],
  "inputs": ["words"], "outputs": ["classes"]})";
