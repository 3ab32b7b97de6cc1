// Threads that help a caller with its tasks, on a machine whose cores are shared with other jobs.
//
// The caller waits for its tasks, never for a thread. So one that the system has set aside holds it up only from the
// middle of a task. OpenMP waits for every thread, and spins meanwhile on a core that the late one could use.
#pragma once

#include <unistd.h>
#if defined(__linux__)
#include <sched.h>
#endif

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace samesight {

// A short task ends while this spins. After that, a sleep frees the core for the thread that is being waited for.
inline void WaitFor(const std::atomic<int64_t>& count, int64_t wanted) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::microseconds kLongestSpin{400}, kNap{30};
  Clock::time_point start;
  for (int64_t turn = 1; count.load(std::memory_order_acquire) < wanted; ++turn) {
#if defined(__x86_64__)
    _mm_pause();
#endif
    if (turn % 32) continue;
    if (turn == 32) start = Clock::now();
    if (Clock::now() - start > kLongestSpin) std::this_thread::sleep_for(kNap);
  }
}

// Where no core is idle, Linux often wakes a thread on its waker's core and leaves the two there, to take turns.
class Cores {
#if defined(__linux__)
 public:
  void AddOwn() { CPU_SET(sched_getcpu(), &used_); }

  // Moves this thread off these cores, if it is on one and may use another. The system is then free to move it again.
  void Avoid() const {
    cpu_set_t allowed, shared, others;
    if (!CPU_ISSET(sched_getcpu(), &used_) || sched_getaffinity(0, sizeof allowed, &allowed)) return;
    CPU_AND(&shared, &allowed, &used_);
    CPU_XOR(&others, &allowed, &shared);
    if (CPU_COUNT(&others) && !sched_setaffinity(0, sizeof others, &others)) sched_setaffinity(0, sizeof allowed, &allowed);
  }

 private:
  cpu_set_t used_{};
#else
 public:
  void AddOwn() {}
  void Avoid() const {}
#endif
};

class Helpers {
 public:
  // It gets the helper's number, from 1. A helper may begin it after the caller has returned, or never.
  using Job = std::function<void(int64_t)>;

  explicit Helpers(int64_t count) : count_(count) {
    try {
      for (int64_t helper = 1; helper <= count; ++helper) std::thread(Serve, board_, helper).detach();
    } catch (...) {
      Offer(nullptr);
      throw;
    }
  }

  Helpers(const Helpers&) = delete;
  ~Helpers() { Offer(nullptr); }

  int64_t count() const { return count_; }
  // Then there are none, and the lock may be held by a thread that this process does not have.
  bool Forked() const { return getpid() != process_; }

  // Null dismisses them.
  void Offer(std::shared_ptr<const Job> job) {
    if (Forked()) return;
    {
      const std::lock_guard lock(board_->mutex);
      board_->closed = !job, board_->job = std::move(job), board_->cores = {};
      board_->cores.AddOwn();
    }
    board_->changed.notify_all();
  }

 private:
  struct Board {
    std::mutex mutex;
    std::condition_variable changed;
    std::shared_ptr<const Job> job;
    Cores cores;  // Of the threads that have begun it.
    bool closed = false;
  };

  static void Serve(std::shared_ptr<Board> board, int64_t helper) {
    for (std::shared_ptr<const Job> job;; (*job)(helper)) {
      std::unique_lock lock(board->mutex);
      board->changed.wait(lock, [&] { return board->closed || board->job != job; });
      if (board->closed) return;
      job = board->job;
      const Cores used = board->cores;
      lock.unlock();
      used.Avoid();
      lock.lock();
      board->cores.AddOwn();
    }
  }

  const int64_t count_, process_ = getpid();
  const std::shared_ptr<Board> board_ = std::make_shared<Board>();
};

}  // namespace samesight
