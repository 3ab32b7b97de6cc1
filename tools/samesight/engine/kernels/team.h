// The threads that run a program.
#pragma once

#include "samesight/base/cpp/helpers.h"
#include "step.h"

namespace samesight {

// A step ends when its tasks are done, not when every thread has arrived. After a fork the caller does all the work.
class Team {
 public:
  explicit Team(int64_t threads) : threads_(threads), helpers_(threads - 1) {}

  void Run(const Program& program, Regions regions, double* seconds);

 private:
  struct Job;

  const int64_t threads_;
  Helpers helpers_;
  std::vector<float> scratch_;
};

}  // namespace samesight
