#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "sampan/base/error.h"
#include "sampan/train/evaluators/kinds.h"

namespace sampan::evaluators {
namespace {

// The file that one of an evaluator's arguments names.
class File {
 public:
  File(const LayerSpec& spec, const char* argument, const char* mode)
      : spec_(spec), argument_(argument), file_(std::fopen(path().c_str(), mode)) {
    if (file_ == nullptr) fail("opened");
  }
  ~File() { std::fclose(file_); }
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  std::string read() {
    std::string contents;
    std::array<char, 16384> block{};
    while (std::feof(file_) == 0) {
      contents.append(block.data(), std::fread(block.data(), 1, block.size(), file_));
      if (std::ferror(file_) != 0) fail("read");
    }
    return contents;
  }

  void write(const std::string& contents) {
    const std::size_t written = std::fwrite(contents.data(), 1, contents.size(), file_);
    if (written != contents.size() || std::fflush(file_) != 0) fail("written");
  }

 private:
  const std::string& path() const { return spec_.attrs.string(argument_); }

  [[noreturn]] void fail(const char* verb) const {
    const std::string cause = std::generic_category().message(errno);
    throw ModelError(text(evaluator_title(spec_), ": its ", argument_, " '", path(), "' cannot be ",
                          verb, ": ", cause));
  }

  const LayerSpec& spec_;
  const char* argument_;
  std::FILE* file_;
};

std::vector<std::string_view> lines_of(std::string_view contents) {
  if (contents.starts_with("\xEF\xBB\xBF")) contents.remove_prefix(3);
  std::vector<std::string_view> lines;
  while (!contents.empty()) {
    std::string_view line = contents.substr(0, contents.find('\n'));
    contents.remove_prefix(std::min(line.size() + 1, contents.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    lines.push_back(line);
  }
  return lines;
}

// Turns the ids of one batch into text.
class Transcript {
 public:
  Transcript(const LayerSpec& spec, const EvaluatorInputs& inputs)
      : ids_(inputs.ids("input")),
        structure_(*ids_.structure),
        scores_(inputs.result("input").prob),
        separator_(spec.attrs.flag("delimited", true) ? " " : ""),
        has_words_(!spec.attrs.string("dict_file", "").empty()) {
    if (has_words_) {
      dictionary_ = File(spec, "dict_file", "rb").read();
      words_ = lines_of(dictionary_);
      inputs.require_ids_below("input", ids_, static_cast<Index>(words_.size()));
    }
    if (!scores_ || structure_.level() < 2) return;
    for (Index sample = 0; sample < structure_.samples(); ++sample) {
      is_ranked_ = is_ranked_ || parts_of(sample).size() > 1;
    }
  }

  std::string body(Index sample) const {
    if (structure_.level() < 2 || (scores_ && !is_ranked_))
      return tokens(structure_.rows_of(sample));
    std::string lines = is_ranked_ ? "\n" : "";
    const Range parts = parts_of(sample);
    const std::vector<Index>& starts = structure_.inner_starts();
    for (Index part = parts.begin; part < parts.end; ++part) {
      if (is_ranked_) lines += text(part - parts.begin, "\t", score(part));
      lines += text(tokens({starts[part], starts[part + 1]}), "\n");
    }
    return lines;
  }

 private:
  Range parts_of(Index sample) const { return structure_.inner_of({sample, sample + 1}); }

  std::string score(Index part) const {
    expect(part < scores_->rows, "a beam search gives a score for each result");
    std::array<char, 32> digits{};
    std::snprintf(digits.data(), digits.size(), "%g", *scores_->row(part));
    return digits.data();
  }

  std::string tokens(Range rows) const {
    std::string line = "\t";
    for (Index r = rows.begin; r < rows.end; ++r) {
      const Index id = ids_.ids[r];
      line += has_words_ ? text(separator_, words_[id]) : text(separator_, id);
    }
    return line;
  }

  const Value& ids_;
  const Structure& structure_;
  const std::optional<Value>& scores_;
  const char* separator_;
  bool has_words_;
  bool is_ranked_ = false;
  std::string dictionary_;
  std::vector<std::string_view> words_;
};

// A batch's text reaches the file when it is merged, so a refused batch leaves none. The first
// batch of a pass or a test empties the file.
class SeqtextPrinter final : public Counting<SeqtextPrinter> {
 public:
  explicit SeqtextPrinter(const LayerSpec& spec) : Counting(spec) {}

  void count(const EvaluatorInputs& inputs) {
    const Transcript transcript(spec_, inputs);
    const Index samples = inputs.ids("input").structure->samples();
    std::vector<Index> numbers;
    if (inputs.has("id_input")) {
      numbers = inputs.whole_numbers("id_input", Value::dense(Structure::flat(samples), 1));
    }
    const File writable(spec_, "result_file", "ab");
    for (Index sample = 0; sample < samples; ++sample) {
      unwritten_ += text(numbers.empty() ? sample : numbers[sample], transcript.body(sample), "\n");
    }
  }

  void absorb(const SeqtextPrinter& other) {
    if (other.unwritten_.empty()) return;
    File(spec_, "result_file", has_written_ ? "ab" : "wb").write(other.unwritten_);
    has_written_ = true;
  }

  void report(Metrics& /*metrics*/) const override {}

 private:
  std::string unwritten_;
  bool has_written_ = false;
};

}  // namespace

std::unique_ptr<Evaluator> make_seqtext_printer(const LayerSpec& spec) {
  return std::make_unique<SeqtextPrinter>(spec);
}

}  // namespace sampan::evaluators
