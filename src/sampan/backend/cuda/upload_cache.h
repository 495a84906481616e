#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

namespace sampan::cuda {

// The device's copies of ids and offsets, found by their content. The ops of both passes share
// those of a batch, and what every batch uses stays. The caller locks.
class UploadCache {
 public:
  using Block = std::shared_ptr<const void>;

  template <class Upload>
  Block get(std::string_view content, const Upload& upload) {
    auto found = entries_.find(content);
    if (found == entries_.end()) {
      if (content.size() > kMostBytes) return upload();
      if (bytes_ + content.size() > kMostBytes || entries_.size() == kMostEntries) {
        entries_.clear();
        bytes_ = 0;
      }
      found = entries_.emplace(content, Entry{upload()}).first;
      bytes_ += content.size();
    }
    found->second.waits = 0;
    return found->second.block;
  }

  // At each wait for the device, which usually ends a batch. Drops what has not been used lately.
  void age() {
    std::erase_if(entries_, [&](const auto& entry) {
      const bool stale = ++entry.second.waits > kMostWaits;
      if (stale) bytes_ -= entry.first.size();
      return stale;
    });
  }

 private:
  static constexpr std::size_t kMostBytes = std::size_t{64} << 20;
  static constexpr std::size_t kMostEntries = 4096;
  static constexpr int kMostWaits = 1;

  struct Entry {
    Block block;
    mutable int waits = 0;
  };

  // Of the size and both ends, since a match is compared whole anyway.
  struct Hash {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)

    std::size_t operator()(std::string_view content) const {
      constexpr std::size_t kEnd = 256;
      const std::hash<std::string_view> hash;
      if (content.size() <= 2 * kEnd) return hash(content);
      return content.size() + hash(content.substr(0, kEnd)) +
             (3 * hash(content.substr(content.size() - kEnd)));
    }
  };

  std::unordered_map<std::string, Entry, Hash, std::equal_to<>> entries_;
  std::size_t bytes_ = 0;
};

}  // namespace sampan::cuda
