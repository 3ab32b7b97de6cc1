// The threads that run a program.
#pragma once

#include "step.h"

namespace samesight {

// A step ends when its tasks are done, not when every thread has arrived. So a thread that the system has set aside
// holds up the others only if it is in the middle of a task, and after a fork the caller does all the work.
class Team {
 public:
  explicit Team(int64_t threads);
  ~Team();

  void Run(const Program& program, Regions regions, double* seconds);

 private:
  struct Job;
  struct Board;
  static void Serve(std::shared_ptr<Board> board, int64_t thread);
  bool Forked() const;
  void Dismiss();

  const int64_t threads_, process_;
  const std::shared_ptr<Board> board_;
  std::vector<float> scratch_;
};

}  // namespace samesight
