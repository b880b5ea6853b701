#include "graph/uses.hpp"

#include <algorithm>

namespace tarn {

Uses::Uses(const Graph& source) : graph(source), readers_(graph.values.size()), writers_(graph.values.size()) {
  for (size_t node = 0; node < graph.nodes.size(); ++node) update(node);
}

void Uses::update(size_t node) {
  const auto note = [&](const std::vector<ValueId>& values, std::vector<std::vector<size_t>>& lists) {
    lists.resize(graph.values.size());
    for (const ValueId value : values) {
      const auto place = std::ranges::lower_bound(lists[value], node);
      if (place == lists[value].end() || *place != node) lists[value].insert(place, node);
    }
  };
  note(graph.nodes[node].inputs, readers_);
  note(graph.nodes[node].outputs, writers_);
}

std::vector<size_t> Uses::readers(ValueId value) const {
  std::vector<size_t> found = readers_[value];
  std::erase_if(found, [&](size_t node) { return !graph.nodes[node].reads(value); });
  return found;
}

std::optional<size_t> Uses::writer(ValueId value, size_t reader) const {
  for (auto node = writers_[value].rbegin(); node != writers_[value].rend(); ++node) {
    if (*node < reader && graph.nodes[*node].writes(value)) return *node;
  }
  return std::nullopt;
}

bool Uses::has_one_use(ValueId value) const { return !graph.values[value].binding && readers(value).size() == 1; }

bool Uses::can_delay(size_t from, size_t to) const {
  return std::ranges::none_of(graph.nodes[from].inputs, [&](ValueId input) {
    const auto last = graph.values[input].binding ? writer(input, to) : std::nullopt;
    return last && *last >= from;
  });
}

}  // namespace tarn
