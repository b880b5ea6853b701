#pragma once

#include "data/folders.hpp"
#include "data/layout/heading.hpp"
#include "data/layout/layout.hpp"
#include "data/media/decoder.hpp"

namespace tarn {

/// A CSV file with a column of file names.
struct FileTable {
  struct Line {
    std::string place;
    /// The position in the index.
    size_t file;
    /// As many as there are names.
    std::vector<std::string> fields;
  };

  /// Reads `layout.targets`. Rows without a file go to `bad`.
  FileTable(const FileIndex& index, const Layout& layout, const Preprocessing& options, BadItems& bad);

  /// Throws if there is no such column.
  size_t find(const Column& column) const;

  std::string source;
  /// The header's, or else the columns' numbers.
  std::vector<std::string> names;
  bool has_header = false;
  size_t file_column = 0;
  std::vector<Line> lines;
};

}  // namespace tarn
