#include <exception>
#include <utility>

#include "chain.h"
#include "targets.h"
#include "team.h"

namespace samesight {

Instructions samesight_instructions() { return HasFastBf16() ? Instructions::kAvx512Bf16 : std::min(BestInstructions(), Instructions::kAvx512); }
int64_t samesight_lanes(Instructions instructions) { return SAMESIGHT_CHOOSE(instructions, kLanesOfTarget); }
int64_t samesight_widest_panel(Instructions instructions) { return SAMESIGHT_CHOOSE(instructions, kPanelOfTarget); }

Program* samesight_program(const Operation* operations, int64_t count, Instructions instructions, int64_t threads) try {
  auto program = std::make_unique<Program>();
  std::vector<std::unique_ptr<Step>> links;
  for (int64_t i = 0; i < count; ++i) {
    std::unique_ptr<Step> step(SAMESIGHT_CHOOSE(instructions, NewStep)(operations[i], threads));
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
