#include "sampan/formats/tensor_header.h"

#include <limits>
#include <nlohmann/json.hpp>

#include "sampan/base/error.h"

namespace sampan {
namespace {

using Json = nlohmann::json;

// Builds no tree and stops at the first token out of place, so hostile nesting costs nothing.
class HeaderParser : public Json::json_sax_t {
 public:
  explicit HeaderParser(TensorHeader& header) : header_(header) {}

  bool start_object(std::size_t /*size*/) override { return ++depth_ <= 2; }
  bool end_object() override { return --depth_ >= 0; }

  bool key(std::string& key) override {
    if (depth_ == 1) {
      in_metadata_ = key == TensorHeader::kMetadataKey;
      if (!in_metadata_) header_.tensors.push_back({key});
    }
    key_ = key;
    return true;
  }

  bool string(std::string& value) override {
    if (depth_ != 2) return false;
    if (in_metadata_) return header_.metadata.emplace(key_, std::move(value)).second;
    header_.tensors.back().type = value;
    return key_ == "dtype";
  }

  bool start_array(std::size_t /*size*/) override {
    return ++depth_ == 3 && !in_metadata_ && (key_ == "shape" || key_ == "data_offsets");
  }
  bool end_array() override { return --depth_ == 2; }

  bool number_unsigned(std::uint64_t number) override {
    if (depth_ != 3 || number > std::numeric_limits<Index>::max()) return false;
    TensorEntry& tensor = header_.tensors.back();
    std::vector<Index>& list = key_ == "shape" ? tensor.shape : tensor.offsets;
    list.push_back(static_cast<Index>(number));
    return list.size() <= TensorHeader::kMaxDims;
  }

  bool null() override { return false; }
  bool boolean(bool /*value*/) override { return false; }
  bool number_integer(std::int64_t /*negative*/) override { return false; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return false; }
  bool binary(Json::binary_t& /*value*/) override { return false; }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  TensorHeader& header_;
  int depth_ = 0;
  bool in_metadata_ = false;
  std::string key_;
};

std::string quote(const std::string& string) {
  try {
    return Json(string).dump();
  } catch (const Json::exception& error) {
    throw FormatError(text("a file can hold only UTF-8 text: ", error.what()));
  }
}

std::string list(const std::vector<Index>& numbers) {
  std::string items;
  for (const Index number : numbers) items += text(items.empty() ? "" : ",", number);
  return text("[", items, "]");
}

}  // namespace

TensorHeader TensorHeader::parse(std::string_view json) {
  TensorHeader header;
  HeaderParser parser(header);
  if (!Json::sax_parse(json, &parser)) throw FormatError("its header cannot be parsed");
  return header;
}

std::string TensorHeader::json() const {
  std::string result = text(R"({")", kMetadataKey, R"(":{)");
  for (const auto& [key, value] : metadata) {
    result += text(result.ends_with('{') ? "" : ",", quote(key), ":", quote(value));
  }
  result += '}';
  for (const TensorEntry& tensor : tensors) {
    result += text(",", quote(tensor.name), R"(:{"dtype":)", quote(tensor.type), R"(,"shape":)",
                   list(tensor.shape), R"(,"data_offsets":)", list(tensor.offsets), "}");
  }
  return result + '}';
}

}  // namespace sampan
