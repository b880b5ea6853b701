#include "devices/cuda/plan.hpp"

#include <algorithm>
#include <utility>

namespace tarn::cuda {
namespace {

constexpr size_t kArenaAlignment = 256;

/// Reusing memory at once would make a layer wait for the weight gradient of the layer after it.
constexpr size_t kSlack = 12;
/// Kernels with more traffic than this fill the GPU alone, so overlap would only cost memory.
constexpr size_t kLargestOverlapped = 64 << 20;

size_t slack_for(const Graph& graph) {
  const auto is_small = [](const GraphValue& value) { return value.bytes() <= kLargestOverlapped; };
  return graph.replayed && std::ranges::all_of(graph.values, is_small) ? kSlack : 0;
}

struct Access {
  const std::byte* begin;
  size_t bytes;
  bool writes;
};

bool conflict(const std::vector<Access>& first, const std::vector<Access>& second) {
  return std::ranges::any_of(first, [&](const Access& a) {
    return std::ranges::any_of(second, [&](const Access& b) {
      return (a.writes || b.writes) && a.begin < b.begin + b.bytes && b.begin < a.begin + a.bytes;
    });
  });
}

/// For each kernel, the earlier ones that it must wait for, less those that the others already wait for.
std::vector<std::vector<size_t>> dependencies_of(const std::vector<std::vector<Access>>& kernels) {
  std::vector<std::vector<size_t>> direct(kernels.size());
  std::vector follows(kernels.size(), std::vector<bool>(kernels.size()));
  for (size_t late = 0; late < kernels.size(); ++late) {
    for (size_t early = late; early-- > 0;) {
      if (follows[late][early] || !conflict(kernels[early], kernels[late])) continue;
      direct[late].push_back(early);
      for (size_t i = 0; i < early; ++i) follows[late][i] = follows[late][i] || follows[early][i];
    }
  }
  return direct;
}

}  // namespace

StreamPlan::StreamPlan(Backend& backend, Stream& stream, const Graph& graph,
                       const std::function<Kernel(const Graph&, const Node&)>& prepare)
    : SerialPlan(backend, graph, prepare, kArenaAlignment, slack_for(graph)),
      stream_(stream),
      can_capture_(
          std::ranges::none_of(graph.nodes, [](const Node& node) { return node.as<op::Exchange>() != nullptr; })) {}

void StreamPlan::with_aligned(const Bindings& bindings, const Queue& queue) {
  const auto is_aligned = [](Address address) {
    return reinterpret_cast<uintptr_t>(address.pointer()) % kTensorAlignment == 0;
  };
  if (std::ranges::all_of(bindings.tensors, is_aligned)) return queue(bindings);

  std::vector<Address> tensors(bindings.tensors.begin(), bindings.tensors.end());
  aligned_copies_.resize(tensors.size());
  for (const GraphValue& value : graph().values) {
    if (!value.binding || is_aligned(tensors[*value.binding])) continue;
    Buffer& buffer = aligned_copies_[*value.binding];
    if (!buffer) buffer = make_buffer(stream_, value.bytes());
    stream_.copy({buffer.get()}, std::exchange(tensors[*value.binding], {buffer.get()}), value.bytes());
  }
  queue({tensors, bindings.arena});
  const std::vector<bool> written = written_bindings(graph());
  for (const GraphValue& value : graph().values) {
    if (!value.binding || is_aligned(bindings.tensors[*value.binding]) || !written[*value.binding]) continue;
    stream_.copy(bindings.tensors[*value.binding], tensors[*value.binding], value.bytes());
  }
}

StreamPlan::Executable StreamPlan::capture(const std::function<void()>& queue) {
  Owned<cudaGraph_t, cudaGraphDestroy> captured;
  check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeThreadLocal), "capturing the step");
  try {
    queue();
  } catch (...) {
    cudaStreamEndCapture(stream_.get(), Out(captured));
    throw;
  }
  check(cudaStreamEndCapture(stream_.get(), Out(captured)), "capturing the step");
  Executable executable;
  check(cudaGraphInstantiate(Out(executable), captured.get(), 0), "instantiating the step's graph");
  return executable;
}

void StreamPlan::launch_branching(const Bindings& bindings) {
  std::vector<std::vector<Access>> accesses;
  for (const Node& node : graph().nodes) {
    const size_t index = accesses.size();
    const auto [inputs, outputs, workspace] = operands(index, bindings);
    std::vector<Access>& own = accesses.emplace_back();
    for (size_t i = 0; i < inputs.size(); ++i)
      own.push_back({inputs[i].pointer(), graph().input(node, i).bytes(), false});
    for (size_t i = 0; i < outputs.size(); ++i) {
      own.push_back({outputs[i].pointer(), graph().output(node, i).bytes(), true});
    }
    if (kernel(index).workspace_bytes > 0) own.push_back({workspace.pointer(), kernel(index).workspace_bytes, true});
  }

  // For each kernel, the nodes of the CUDA graph that end it.
  std::vector<std::vector<cudaGraphNode_t>> ends;
  for (const std::vector<size_t>& earlier : dependencies_of(accesses)) {
    std::vector<cudaGraphNode_t> after;
    for (const size_t other : earlier) after.insert(after.end(), ends[other].begin(), ends[other].end());
    std::ranges::sort(after);
    after.erase(std::unique(after.begin(), after.end()), after.end());
    check(cudaStreamUpdateCaptureDependencies(stream_.get(), after.data(), nullptr, after.size(),
                                              cudaStreamSetCaptureDependencies),
          "ordering the step's kernels");
    launch(ends.size(), bindings);
    cudaStreamCaptureStatus status{};
    const cudaGraphNode_t* last = nullptr;
    // The call fails if a library left an edge with data and nobody asks for it. A plain edge waits at least as long.
    const cudaGraphEdgeData* edges = nullptr;
    size_t count = 0;
    check(cudaStreamGetCaptureInfo(stream_.get(), &status, nullptr, nullptr, &last, &edges, &count),
          "ordering the step's kernels");
    ends.emplace_back(last, last + count);
  }
}

void StreamPlan::run(const Bindings& bindings) {
  const auto lock = stream_.enter();
  with_aligned(bindings, [this](const Bindings& aligned) {
    if (!graph().replayed || !has_run_ || !can_capture_) return SerialPlan::run(aligned);
    if (!executable_) executable_ = capture([&] { launch_branching(aligned); });
    check(cudaGraphLaunch(executable_.get(), stream_.get()), "launching the step");
  });
  has_run_ = true;
}

std::vector<double> StreamPlan::profile(const Bindings& bindings) {
  const auto lock = stream_.enter();
  std::vector<Event> marks(graph().nodes.size() + 1);
  for (Event& mark : marks) mark = make_event();
  with_aligned(bindings, [&](const Bindings& aligned) {
    const auto queue = [&](unsigned flags) {
      for (size_t node = 0; node < marks.size(); ++node) {
        check(cudaEventRecordWithFlags(marks[node].get(), stream_.get(), flags), "timing a kernel");
        if (node < graph().nodes.size()) launch(node, aligned);
      }
    };
    if (!has_run_ || !can_capture_) return queue(cudaEventRecordDefault);
    // From a graph, the times leave out the host's launches, which take longer than many kernels.
    check(cudaGraphLaunch(capture([&] { queue(cudaEventRecordExternal); }).get(), stream_.get()), "launching the step");
  });
  has_run_ = true;
  stream_.synchronize();
  std::vector<double> seconds(graph().nodes.size());
  for (size_t node = 0; node < seconds.size(); ++node) seconds[node] = seconds_between(marks[node], marks[node + 1]);
  return seconds;
}

}  // namespace tarn::cuda
