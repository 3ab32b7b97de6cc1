#include "team.h"

#include <atomic>
#include <chrono>
#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace samesight {
namespace {

using Clock = std::chrono::steady_clock;

struct alignas(kLineBytes) Counter {
  std::atomic<int64_t> value{0};
};

// Intel's processors take a hundred times as long over a subnormal number.
class SubnormalsAsZero {
#if defined(__x86_64__)
 public:
  SubnormalsAsZero() { _mm_setcsr(before_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  ~SubnormalsAsZero() { _mm_setcsr(before_); }

 private:
  const unsigned before_ = _mm_getcsr();
#endif
};

}  // namespace

// One run. A thread that comes late may still hold it, and then touches nothing but its counters.
struct Team::Job {
  const Program* program;
  Regions regions;
  float* scratch;
  int64_t scratch_floats, threads;
  std::vector<int64_t> tasks;
  std::vector<Counter> taken, done;

  void Work(int64_t thread, double* seconds) {
    [[maybe_unused]] const SubnormalsAsZero flushing;
    for (size_t step = 0; step < tasks.size(); ++step) {
      const Clock::time_point start = seconds ? Clock::now() : Clock::time_point();
      int64_t finished = 0;
      // Its own share comes first, whose inputs it has most likely written itself.
      for (int64_t turn = 0; turn < threads; ++turn) {
        const int64_t owner = (thread + turn) % threads;
        const Range share = Part(owner, threads, tasks[step]);
        std::atomic<int64_t>& next = taken[step * threads + owner].value;
        while (next.load(std::memory_order_relaxed) < share.size()) {
          const int64_t task = share.first + next.fetch_add(1, std::memory_order_relaxed);
          if (task >= share.end) break;
          program->steps[step]->Run(task, regions, scratch + thread * scratch_floats);
          ++finished;
        }
      }
      if (finished) done[step].value.fetch_add(finished, std::memory_order_release);
      WaitFor(done[step].value, tasks[step]);
      if (seconds) seconds[step] += std::chrono::duration<double>(Clock::now() - start).count();
    }
  }
};

void Team::Run(const Program& program, Regions regions, double* seconds) {
  const auto job = std::make_shared<Job>();
  job->program = &program, job->regions = regions, job->threads = threads_, job->scratch_floats = 0;
  for (const auto& step : program.steps) {
    job->tasks.push_back(step->tasks());
    job->scratch_floats = std::max(job->scratch_floats, RoundUp(step->scratch_floats(), kLineFloats));
  }
  job->taken = std::vector<Counter>(job->tasks.size() * threads_);
  job->done = std::vector<Counter>(job->tasks.size());
  scratch_.resize(std::max<size_t>(scratch_.size(), threads_ * job->scratch_floats + kLineFloats));
  job->scratch = scratch_.data() + -reinterpret_cast<uintptr_t>(scratch_.data()) % kLineBytes / sizeof(float);
  helpers_.Offer(std::make_shared<Helpers::Job>([job](int64_t thread) { job->Work(thread, nullptr); }));
  job->Work(0, seconds);
}

}  // namespace samesight
