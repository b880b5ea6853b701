// Takes the place of the reader in a build without libzip.

#include "formats/npz.hpp"
#include "tensor/fail.hpp"

namespace tarn {

std::vector<NpzMember> read_npz(const std::filesystem::path& /*path*/,
                                const std::function<bool(const std::string&)>& /*wanted*/) {
  fail("this build cannot read .npz archives. Unzip it, or install libzip and build again.");
}

}  // namespace tarn
