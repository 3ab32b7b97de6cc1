// Layers that take turns on a few lines at a time, so that the maps between them never leave the cache.
#pragma once

#include "step.h"

namespace samesight {

std::unique_ptr<Step> NewChain(std::vector<std::unique_ptr<Step>> links, int64_t threads);

}  // namespace samesight
