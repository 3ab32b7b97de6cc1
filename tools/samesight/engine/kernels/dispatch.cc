#include <exception>
#include <utility>

#include "chain.h"
#include "targets.h"
#include "team.h"

namespace samesight {
namespace {

struct Kernels {
  int64_t lanes, widest_panel;
  Step* (*new_step)(const Operation&, int64_t);
};

Kernels KernelsOf([[maybe_unused]] Target target) {
#if defined(__x86_64__)
  if (target == Target::kAvx512) return {avx512::kLanesOfTarget, avx512::kPanelOfTarget, avx512::NewStep};
  if (target == Target::kAvx2) return {avx2::kLanesOfTarget, avx2::kPanelOfTarget, avx2::NewStep};
#endif
  return {portable::kLanesOfTarget, portable::kPanelOfTarget, portable::NewStep};
}

}  // namespace

Target samesight_target() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Target::kPortable;
  return __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") ? Target::kAvx512 : Target::kAvx2;
#else
  return Target::kPortable;
#endif
}

int64_t samesight_lanes(Target target) { return KernelsOf(target).lanes; }
int64_t samesight_widest_panel(Target target) { return KernelsOf(target).widest_panel; }

Program* samesight_program(const Operation* operations, int64_t count, Target target, int64_t threads) try {
  auto program = std::make_unique<Program>();
  std::vector<std::unique_ptr<Step>> links;
  for (int64_t i = 0; i < count; ++i) {
    std::unique_ptr<Step> step(KernelsOf(target).new_step(operations[i], threads));
    if (operations[i].feeds_next || !links.empty()) links.push_back(std::move(step));
    if (operations[i].feeds_next) continue;
    program->steps.push_back(step ? std::move(step) : NewChain(std::exchange(links, {}), threads));
  }
  return program.release();
} catch (const std::exception&) {
  return nullptr;
}

Team* samesight_team(int64_t threads) try {
  return new Team(threads);
} catch (const std::exception&) {
  return nullptr;
}

void samesight_free_program(Program* program) { delete program; }
void samesight_free_team(Team* team) { delete team; }

bool samesight_run(const Program* program, Team* team, float* const* regions, double* seconds) try {
  team->Run(*program, regions, seconds);
  return true;
} catch (const std::exception&) {
  return false;
}

}  // namespace samesight
