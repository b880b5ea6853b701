// The configurations and the links of the pages in the root and in docs/. The build compiles their C++.

#include <cctype>
#include <set>
#include <sstream>

#include "support/helpers.hpp"

namespace tarn::test {
namespace {

namespace fs = std::filesystem;

struct Page {
  /// The lines outside code blocks.
  std::vector<std::string> prose;
  /// Each is preceded by blank lines, so that an error names its line of the page.
  std::vector<std::string> toml_blocks;
};

std::vector<fs::path> page_paths() {
  std::vector<fs::path> paths{TARN_SOURCE_DIR "/README.md", TARN_SOURCE_DIR "/CHANGELOG.md",
                              TARN_SOURCE_DIR "/CONTRIBUTING.md"};
  for (const auto& entry : fs::recursive_directory_iterator(TARN_SOURCE_DIR "/docs")) {
    if (entry.path().extension() == ".md") paths.push_back(entry.path());
  }
  return paths;
}

Page read_page(const fs::path& path) {
  Page page;
  std::istringstream text(read_file(path));
  std::string open_fence;
  size_t number = 1;
  for (std::string line; std::getline(text, line); ++number) {
    if (line.starts_with("```")) {
      open_fence = open_fence.empty() ? line : "";
      if (open_fence == "```toml") page.toml_blocks.emplace_back(number, '\n');
    } else if (open_fence == "```toml") {
      page.toml_blocks.back() += line + '\n';
    } else if (open_fence.empty()) {
      page.prose.push_back(line);
    }
  }
  return page;
}

/// A block is a configuration, or some items of a list of layers. Returns whether it held a whole network.
bool check_block(const std::string& block, const fs::path& page) {
  if (block.at(block.find_first_not_of('\n')) == '{') {
    Network().add_all(parse_config("layers = [" + block + "]", page)["layers"]);
    return false;
  }
  const Setting config = parse_config(block, page);
  read_options<DeviceOptions>(config["device"], "[device]");
  read_fit_options(config);
  read_loss(config);
  read_optimizer(config);
  if (!config["model"]["input"] || config["model"]["layers"].get_if<Setting::List>() == nullptr) return false;
  Network network(config);
  network.build(network.sample_shape().batched(2), reference());
  return true;
}

/// The names by which links reach a page's headings, as GitHub makes them.
std::set<std::string> anchors_of(const Page& page) {
  std::set<std::string> anchors;
  for (const std::string& line : page.prose) {
    if (!line.starts_with('#')) continue;
    std::string anchor;
    for (const char character : line.substr(line.find(' ') + 1)) {
      const auto code = static_cast<unsigned char>(character);
      if (std::isalnum(code) != 0 || code == '_') anchor += static_cast<char>(std::tolower(code));
      if (code == ' ' || code == '-') anchor += '-';
    }
    anchors.insert(anchor);
  }
  return anchors;
}

std::vector<std::string> relative_links_of(const Page& page) {
  std::vector<std::string> links;
  for (const std::string& line : page.prose) {
    bool in_code = false;
    for (size_t i = 0; i < line.size(); ++i) {
      if (line[i] == '`') in_code = !in_code;
      if (in_code || line.compare(i, 2, "](") != 0) continue;
      const std::string link = line.substr(i + 2, line.find(')', i) - i - 2);
      if (!contains(link, "://")) links.push_back(link);
    }
  }
  return links;
}

}  // namespace

TEST_CASE("every configuration in the docs is valid, and every network in them builds") {
  int networks = 0;
  for (const fs::path& path : page_paths()) {
    for (const std::string& block : read_page(path).toml_blocks) {
      const std::string fault = error_of([&] { networks += check_block(block, path) ? 1 : 0; });
      CHECK_MESSAGE(fault.empty(), path.string(), ": ", fault);
    }
  }
  CHECK(networks > 0);
}

TEST_CASE("every relative link in the docs leads to a file, and to a heading if it names one") {
  int links = 0;
  for (const fs::path& path : page_paths()) {
    for (const std::string& link : relative_links_of(read_page(path))) {
      INFO(path.string(), " links to ", link);
      ++links;
      const size_t hash = link.find('#');
      const fs::path target = hash == 0 ? path : path.parent_path() / link.substr(0, hash);
      const bool exists = fs::exists(target);
      CHECK(exists);
      if (exists && hash != std::string::npos) CHECK(anchors_of(read_page(target)).contains(link.substr(hash + 1)));
    }
  }
  CHECK(links > 0);
}

}  // namespace tarn::test
