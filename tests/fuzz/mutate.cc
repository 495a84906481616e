#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "fuzz.h"
#include "sampan/base/checksum.h"

namespace sampan::fuzz {
namespace {

constexpr std::array kAwkwardValues{"0",
                                    "0",
                                    "1",
                                    "1",
                                    "-1",
                                    "-1",
                                    "2",
                                    "3",
                                    "5",
                                    "-7",
                                    "0.5",
                                    "1000",
                                    "65536",
                                    "2147483647",
                                    "-2147483649",
                                    "4294967296",
                                    "9007199254740992",
                                    "-9007199254740992",
                                    "9223372036854775807",
                                    "1e300",
                                    "null",
                                    "true",
                                    "[]"};

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : state_(seed) {}

  std::size_t below(std::size_t count) {
    state_ = (state_ * 6364136223846793005U) + 1442695040888963407U;
    return ((state_ ^ (state_ >> 29)) * 0xbf58476d1ce4e5b9U >> 33) % count;
  }

  template <class Items>
  auto pick(const Items& items) {
    return items[below(items.size())];
  }

 private:
  std::uint64_t state_;
};

// A value in a JSON text, with the name of the field that it is in.
struct Piece {
  std::size_t begin;
  std::size_t size;
  std::string_view field;
};

// Every number, literal, string, list and record. It need not be right for damaged text.
std::vector<Piece> pieces_of(std::string_view json) {
  std::vector<Piece> pieces;
  std::vector<Piece> open;
  std::string_view field;
  for (std::size_t at = 0, end = 0; at < json.size(); at = end) {
    end = at + 1;
    const char letter = json[at];
    if (letter == '[' || letter == '{') {
      open.push_back({at, 0, field});
    } else if ((letter == ']' || letter == '}') && !open.empty()) {
      field = open.back().field;
      pieces.push_back({open.back().begin, end - open.back().begin, field});
      open.pop_back();
    } else if (letter == '"') {
      end = std::min(json.find('"', end), json.size() - 1) + 1;
      if (json.substr(end).starts_with(':')) {
        field = json.substr(at, end - at);
      } else {
        pieces.push_back({at, end - at, field});
      }
    } else if (letter != ',' && letter != ':' && letter != ' ') {
      end = std::min(json.find_first_of(",]}", end), json.size());
      pieces.push_back({at, end - at, field});
    }
  }
  return pieces;
}

std::string change_json(const std::string& json, Dice& dice) {
  const std::vector<Piece> pieces = pieces_of(json);
  if (pieces.empty()) return json;
  const Piece piece = dice.pick(pieces);
  const std::string old = json.substr(piece.begin, piece.size);
  const bool plain = old.find_first_of("\"[{") != 0;
  std::string result = json;
  if (plain && dice.below(4) > 0)
    return result.replace(piece.begin, piece.size, dice.pick(kAwkwardValues));
  const std::size_t how = dice.below(6);
  if (how == 0) return result.insert(piece.begin, old + ",");
  if (how == 1) {
    const bool follows = piece.begin > 0 && json[piece.begin - 1] == ',';
    return follows ? result.erase(piece.begin - 1, piece.size + 1)
                   : result.replace(piece.begin, piece.size, "null");
  }
  // Another value of its kind, most often from a field of the same name.
  std::vector<Piece> similar;
  for (const Piece& other : pieces) {
    const bool same_kind = plain || json[other.begin] == old[0];
    if (same_kind && (how == 2 || other.field == piece.field)) similar.push_back(other);
  }
  const Piece other = dice.pick(similar);
  return result.replace(piece.begin, piece.size, json, other.begin, other.size);
}

std::string change_bytes(std::string bytes, Dice& dice) {
  if (bytes.empty()) return "{";
  // Sizes come first in every format.
  const std::size_t at =
      dice.below(dice.below(2) == 0 ? std::min<std::size_t>(bytes.size(), 16) : bytes.size());
  const std::size_t how = dice.below(4);
  if (how == 0) return bytes.substr(0, at);
  if (how == 1) return bytes.insert(at, bytes.substr(dice.below(bytes.size()), 8));
  bytes[at] = static_cast<char>(how == 2 ? dice.below(256) : 1U << dice.below(8));
  return bytes;
}

// A merged model and a model file both begin with the length of their JSON, and then the JSON.
std::string change_header(std::string bytes, Dice& dice) {
  std::uint64_t length = 0;
  if (bytes.size() < sizeof length) return bytes;
  std::memcpy(&length, bytes.data(), sizeof length);
  const std::string json = change_json(bytes.substr(sizeof length, length), dice);
  bytes.replace(sizeof length, length, json);
  length = json.size();
  std::memcpy(bytes.data(), &length, sizeof length);
  return bytes;
}

// Whoever forges a model file can give it a true checksum too.
void forge_checksum(std::string& file) {
  constexpr std::string_view kField = R"("checksum":")";
  constexpr std::size_t kDigits = 8;
  const std::size_t field = file.find(kField);
  const std::size_t first = field + kField.size();
  if (field == std::string::npos || first + kDigits > file.size()) return;
  std::uint32_t checksum = crc32(file.replace(first, kDigits, kDigits, '0'));
  for (std::size_t digit = kDigits; digit-- > 0; checksum >>= 4) {
    file[first + digit] = "0123456789abcdef"[checksum & 15];
  }
}

}  // namespace

std::string mutated(std::string_view input, std::uint64_t seed) {
  const Target target = chosen_target();
  Dice dice(seed);
  std::string result(input);
  do {
    if (target == Target::kValueFile || dice.below(target == Target::kDescription ? 32 : 3) == 0) {
      result = change_bytes(result, dice);
    } else {
      result =
          target == Target::kDescription ? change_json(result, dice) : change_header(result, dice);
    }
  } while (dice.below(3) == 0);
  if (target == Target::kModelFile) forge_checksum(result);
  return result;
}

}  // namespace sampan::fuzz

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" [[gnu::weak]] std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size,
                                                      std::size_t most);

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t most, unsigned seed) {
  if (seed % 4 == 0) return LLVMFuzzerMutate(data, size, most);
  const std::string result =
      sampan::fuzz::mutated({reinterpret_cast<const char*>(data), size}, seed);
  return result.copy(reinterpret_cast<char*>(data), most);
}
// NOLINTEND(readability-identifier-naming)
