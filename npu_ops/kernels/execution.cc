#include "npu_ops/kernels/execution.h"

#include <system_error>

namespace npu_ops {

Instructions npu_ops_instructions() { return std::min(samesight::BestInstructions(), Instructions::kAvx512); }

void Offer(std::shared_ptr<const samesight::Helpers::Job> job, int64_t count) try {
  thread_local std::unique_ptr<samesight::Helpers> helpers;
  if (!helpers || helpers->count() != count || helpers->Forked()) helpers = std::make_unique<samesight::Helpers>(count);
  helpers->Offer(std::move(job));
} catch (const std::system_error&) {
  // No thread could be started, so the caller does all the work.
}

}  // namespace npu_ops
