#pragma once

#include <variant>

#include "tarn/options.hpp"

/// For tables whose `type` key chooses among the options structs of a variant.
namespace tarn {

/// Reads `config[key]` into `result`. The first alternative is the default type.
template <class... Kinds>
void read_typed_table(const Setting& config, const std::string& key, std::variant<Kinds...>& result) {
  const Setting& table = config[key];
  const std::vector<std::string> names{Kinds::kType...};
  const std::string type = read_type(table, "[" + key + "]", names, names.front());
  const std::string subject = "[" + key + "] (" + type + ")";
  ((type == Kinds::kType ? void(result = read_options<Kinds>(table, subject, {"type"})) : void()), ...);
}

/// The table that `read_typed_table` would read as `options`. Throws if an option is out of range.
template <class... Kinds>
Setting checked_table(std::variant<Kinds...> options) {
  return std::visit(
      []<class Kind>(Kind& typed) {
        const Schema schema = Schema::of(typed);
        schema.check(Kind::kType);
        Setting table = schema.write();
        table.set("type", encode(std::string(Kind::kType)));
        return table;
      },
      options);
}

}  // namespace tarn
