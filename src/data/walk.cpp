#include <algorithm>

#include "data/readers.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

using Visit = std::function<void(const fs::path&)>;

constexpr size_t kMaxDepth = 64;

/// Holds only the names, since a path takes several times the memory.
void list_in_order(const fs::path& folder, const Visit& visit) {
  std::vector<std::string> names;
  list_folder(folder, [&](const fs::directory_entry& entry) {
    names.push_back(entry.path().filename());
    return false;
  });
  std::ranges::sort(names);
  for (const std::string& name : names) visit(folder / name);
}

class Walk {
 public:
  Walk(bool in_order, VisitFile visit) : in_order_(in_order), visit_(std::move(visit)) {}

  void operator()(const fs::path& path) {
    const std::optional<FileStatus> status = status_of(path);
    if (!status || status->is_regular) return visit_(path, status.value_or(FileStatus()));
    if (!status->is_folder || std::ranges::count(above_, status->identity) > 0) return;
    if (above_.size() == kMaxDepth) fail("{}: folders are nested past the limit of {}", path.string(), kMaxDepth);
    above_.push_back(status->identity);
    if (in_order_) {
      list_in_order(path, std::ref(*this));
    } else {
      list_folder(path, [&](const fs::directory_entry& entry) {
        (*this)(entry);
        return false;
      });
    }
    above_.pop_back();
  }

 private:
  bool in_order_;
  VisitFile visit_;
  std::vector<std::pair<uint64_t, uint64_t>> above_;
};

}  // namespace

void walk_files(const fs::path& path, bool in_order, const VisitFile& visit) { Walk(in_order, visit)(path); }

void for_each_file(const fs::path& folder, const Visit& visit) {
  walk_files(folder, true, [&](const fs::path& file, const FileStatus& /*status*/) { visit(file); });
}

}  // namespace tarn
