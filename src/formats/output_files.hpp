#pragma once

#include <array>

#include "tarn/model_file.hpp"

namespace tarn {

/// What training writes into its folder.
inline constexpr std::array kRunFiles{"model.safetensors",
                                      "checkpoint.safetensors",
                                      "checkpoint.next.safetensors",
                                      "metrics.jsonl",
                                      "data_record.safetensors",
                                      "report.html",
                                      ".lock"};

/// How each HTML file that Tarn writes starts.
inline constexpr std::string_view kPageStart =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta name=\"generator\" content=\"Tarn\">\n";

/// Throws if `output` is one of `inputs`, or of the files that a configuration's `[data]` names.
void check_is_no_input(const std::filesystem::path& output, std::vector<std::filesystem::path> inputs,
                       const Setting& config);

/// Whether writing to `path` would lose nothing. An empty file is how programs reserve a temporary name.
bool is_vacant(const std::filesystem::path& path);
/// Whether `path` is a safetensors file, with `key` in its metadata if one is given.
bool holds_tensors(const std::filesystem::path& path, const std::string& key = {});

}  // namespace tarn
