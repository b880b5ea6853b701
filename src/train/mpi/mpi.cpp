#include <mpi.h>

#include <atomic>
#include <vector>

#include "config/launch.hpp"
#include "tensor/fail.hpp"
#include "train/mpi/entry.hpp"

namespace tarn {
namespace {

/// MPI counts in `int`.
constexpr size_t kLongestMessage = 1 << 28;

std::atomic<bool> abandoned{false};

void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw std::runtime_error(fmt::format("lost the other processes: {}", text.data()));
}

/// A process that failed leaves without finalizing, which would wait for the others while they wait for it. The
/// launcher then stops them.
void finalize(int exit_status, void* /*argument*/) {
  int is_done = 0;
  MPI_Finalized(&is_done);
  if (exit_status == 0 && !abandoned && is_done == 0) MPI_Finalize();
}

/// Tarn calls MPI only on the thread that runs the training, which the level that MPI granted may not allow.
void check_thread() {
  int level = 0;
  int is_main = 0;
  check(MPI_Query_thread(&level));
  check(MPI_Is_thread_main(&is_main));
  if (level >= MPI_THREAD_SERIALIZED || is_main != 0) return;
  fail(
      "MPI may be called only from the thread that started it. Train on that thread, or start MPI with "
      "MPI_Init_thread and MPI_THREAD_SERIALIZED.");
}

template <class T, class Send>
void in_messages(std::span<T> items, Send send) {
  check_thread();
  for (size_t first = 0; first < items.size(); first += kLongestMessage) {
    check(send(&items[first], static_cast<int>(std::min(kLongestMessage, items.size() - first))));
  }
}

class MpiGroup : public ProcessGroup {
 public:
  MpiGroup() {
    int is_started = 0;
    MPI_Initialized(&is_started);
    if (is_started == 0) {
      int provided = 0;
      check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided));
      on_exit(finalize, nullptr);
    }
    check_thread();
    // A communicator of its own keeps Tarn's messages, and its way with errors, apart from the program's.
    check(MPI_Comm_dup(MPI_COMM_WORLD, &all_));
    check(MPI_Comm_set_errhandler(all_, MPI_ERRORS_RETURN));
    check(MPI_Comm_rank(all_, &rank_));
    check(MPI_Comm_size(all_, &size_));
    if (const int64_t launched = read_launch().processes; size_ != launched) {
      fail("{} processes were started, but MPI joined {}. Use this MPI's mpirun, or srun --mpi=pmix.", launched, size_);
    }
  }

  int64_t rank() const override { return rank_; }
  int64_t size() const override { return size_; }

  void sum(std::span<double> values) override {
    in_messages(values, [&](double* first, int count) {
      return MPI_Allreduce(MPI_IN_PLACE, first, count, MPI_DOUBLE, MPI_SUM, all_);
    });
  }

  void start_sum(std::span<float> values) override {
    in_messages(values, [&](float* first, int count) {
      return MPI_Iallreduce(MPI_IN_PLACE, first, count, MPI_FLOAT, MPI_SUM, all_, &requests_.emplace_back());
    });
    int are_done = 0;  // MPI moves data only while it is called
    check(MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &are_done, MPI_STATUSES_IGNORE));
  }

  void finish_sums() override {
    check_thread();
    check(MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE));
    requests_.clear();
  }

  void broadcast(std::span<std::byte> bytes) override {
    in_messages(bytes, [&](std::byte* first, int count) { return MPI_Bcast(first, count, MPI_BYTE, 0, all_); });
  }

  void abandon() noexcept override { abandoned = true; }

 private:
  MPI_Comm all_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  std::vector<MPI_Request> requests_;
};

std::shared_ptr<ProcessGroup> join() { return std::make_shared<MpiGroup>(); }

}  // namespace
}  // namespace tarn

extern "C" const void* tarn_mpi_entry() {
  static const tarn::MpiEntry entry{tarn::join};
  return &entry;
}
