#pragma once

#include <map>
#include <string>

#include "sampan/layers/description.h"
#include "sampan/layers/request.h"

namespace sampan {

// A description's layers by name, those inside steps too, and which of them a request needs.
class LayerIndex {
 public:
  // Throws ModelError if the request needs a layer that is not there.
  LayerIndex(const Description& description, const Request& request);

  const LayerSpec& spec(const std::string& name) const { return *entry(name).spec; }
  // The group in whose step the layer is, or null.
  const LayerSpec* group(const std::string& name) const { return entry(name).group; }
  bool needed(const std::string& name) const { return entry(name).needed; }

 private:
  struct Entry {
    const LayerSpec* spec;
    const LayerSpec* group;
    mutable bool needed = false;
  };

  void list(const std::vector<LayerSpec>& layers, const LayerSpec* group);
  const Entry& entry(const std::string& name) const;

  std::map<std::string, Entry> entries_;
};

// The max_id layer that stands for a search's tokens.
std::string token_layer(const LayerSpec& search);

}  // namespace sampan
