#include <chrono>
#include <map>
#include <nlohmann/json.hpp>

#include "cli/table.hpp"
#include "cli/workload.hpp"

namespace tarn::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kRounds = 9;
constexpr double kRoundSeconds = 0.1;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

double time_steps(Step& step, const Device& device, int64_t count) {
  const auto start = std::chrono::steady_clock::now();
  for (int64_t i = 0; i < count; ++i) step.run();
  device.synchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / static_cast<double>(count);
}

/// Fewer for a slow step, so that a large model is measured in seconds too.
size_t rounds_for(double step_seconds, int most) {
  return static_cast<size_t>(std::clamp(most * kRoundSeconds / step_seconds, 3.0, static_cast<double>(most)));
}

double seconds_per_step(Step& step, const Device& device) {
  time_steps(step, device, 1);
  const double once = time_steps(step, device, 1);
  const double rough = once < kRoundSeconds ? time_steps(step, device, 3) : once;
  std::vector<double> rounds(rounds_for(rough, kRounds));
  for (double& round : rounds) round = time_steps(step, device, static_cast<int64_t>(kRoundSeconds / rough) + 1);
  return median(rounds);
}

Json profile(Step& step, double step_seconds, const Peak& peak) {
  const std::vector<KernelInfo> kernels = step.kernels();
  std::vector<std::vector<double>> times(kernels.size());
  for (size_t round = rounds_for(step_seconds, 3 * kRounds); round > 0; --round) {
    const std::vector<double> seconds = step.profile();
    for (size_t i = 0; i < kernels.size(); ++i) times[i].push_back(seconds[i]);
  }
  Json rows = Json::array();
  for (size_t i = 0; i < kernels.size(); ++i) {
    const double seconds = std::max(median(times[i]), 1e-9);
    // A kernel is held to the peak that it is nearer to.
    const double of_peak =
        std::max(peak.flops > 0 ? kernels[i].flops / peak.flops : 0, kernels[i].bytes / peak.bytes) / seconds;
    rows.push_back({{"source", kernels[i].source},
                    {"kernel", kernels[i].operation},
                    {"provider", kernels[i].provider},
                    {"ms", seconds * 1e3},
                    {"gflops", kernels[i].flops / seconds / 1e9},
                    {"gb_per_second", kernels[i].bytes / seconds / 1e9},
                    {"percent_of_peak", 100 * of_peak}});
  }
  return rows;
}

/// A row for each kind of kernel, the slowest first.
void print_summary(const Json& kernels) {
  struct Total {
    int count = 0;
    double ms = 0;
    double megaflops = 0;
    double megabytes = 0;
  };
  using Kind = std::pair<std::string, std::string>;
  std::map<Kind, Total> totals;
  double all_ms = 0;
  for (const Json& kernel : kernels) {
    Total& total = totals[{kernel["kernel"].get<std::string>(), kernel["provider"].get<std::string>()}];
    const auto ms = kernel["ms"].get<double>();
    ++total.count;
    total.ms += ms;
    total.megaflops += ms * kernel["gflops"].get<double>();
    total.megabytes += ms * kernel["gb_per_second"].get<double>();
    all_ms += ms;
  }
  std::vector<std::pair<Kind, Total>> sorted(totals.begin(), totals.end());
  std::ranges::sort(sorted, std::greater(), [](const auto& entry) { return entry.second.ms; });
  Rows rows{{"kernel", "provider", "count", "ms", "% of time", "GFLOP/s", "GB/s"}};
  for (const auto& [kind, total] : sorted) {
    rows.push_back({kind.first, kind.second, std::to_string(total.count), fmt::format("{:.3f}", total.ms),
                    fmt::format("{:.1f}", 100 * total.ms / all_ms), fmt::format("{:.1f}", total.megaflops / total.ms),
                    fmt::format("{:.1f}", total.megabytes / total.ms)});
  }
  print_table(rows, 2);
  fmt::print("\n");
}

void print_profile(const Json& report) {
  print_summary(report["kernels"]);
  Rows rows{{"source", "kernel", "provider", "ms", "GFLOP/s", "GB/s", "% of peak"}};
  for (const Json& kernel : report["kernels"]) {
    const auto number = [&](const char* key, int digits) {
      return fmt::format("{:.{}f}", kernel[key].get<double>(), digits);
    };
    rows.push_back({kernel["source"], kernel["kernel"], kernel["provider"], number("ms", 3), number("gflops", 1),
                    number("gb_per_second", 1), number("percent_of_peak", 0)});
  }
  print_table(rows, 3);
  const auto gflops = report["peak_gflops"].get<double>();
  fmt::print("peak: {}{:.1f} GB/s from memory. Caches, and kernels that skip arithmetic, can pass it.\n",
             gflops > 0 ? fmt::format("{:.1f} GFLOP/s, ", gflops) : "", report["peak_gb_per_second"].get<double>());
}

}  // namespace

void bench(const Arguments& arguments) {
  const Learner model(config_or_model(arguments));
  Workload workload(model, arguments.eval);
  workload.fill();
  const double seconds = seconds_per_step(workload.step(), model.network().device());
  const double samples_per_second = static_cast<double>(workload.batch_size()) / seconds;
  double flops = 0;
  for (const KernelInfo& kernel : workload.step().kernels()) flops += kernel.flops;

  Json report{{"device", model.network().device().description()},
              {"batch_size", workload.batch_size()},
              {"ms_per_step", seconds * 1e3},
              {"samples_per_second", samples_per_second},
              {"gflops", flops / seconds / 1e9},
              {"arena_bytes", workload.step().arena_bytes()}};
  if (arguments.profile) {
    const Peak peak = measure_peak(model.network().device());
    report["peak_gflops"] = peak.flops / 1e9;
    report["peak_gb_per_second"] = peak.bytes / 1e9;
    report["kernels"] = profile(workload.step(), seconds, peak);
  }
  if (arguments.json) {
    fmt::print("{}\n", report.dump(2));
    return;
  }
  if (arguments.profile) print_profile(report);
  fmt::print("{:.3f} ms per step of {} samples, {:.0f} samples/s, {:.1f} GFLOP/s, on {}\n", seconds * 1e3,
             workload.batch_size(), samples_per_second, flops / seconds / 1e9, model.network().device().description());
}

}  // namespace tarn::cli
