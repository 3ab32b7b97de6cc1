// The engine's kernels as a processor with AVX512-BF16 runs them, on any processor: bf16.inc's steps in plain C++.
#include "../../engine/kernels/targets.h"

#undef SAMESIGHT_CHOOSE
#define SAMESIGHT_CHOOSE(instructions, name) (static_cast<void>(instructions), portable::name)
#define HasFastBf16() true
#define SAMESIGHT_HAS_PAIRS
#define SAMESIGHT_LANES 4
#define SAMESIGHT_REGISTERS 32

namespace samesight::portable {

struct Pairs {
  static constexpr bool kArePairs = true;
  typedef float Values __attribute__((vector_size(4 * SAMESIGHT_LANES)));
  typedef uint32_t Words __attribute__((vector_size(4 * SAMESIGHT_LANES)));

  // As in the instruction, the second values come first.
  static Values AddProducts(Values sums, Values inputs, Values weights) {
    sums += Values(Words(inputs) & 0xffff0000) * Values(Words(weights) & 0xffff0000);
    return sums + Values(Words(inputs) << 16) * Values(Words(weights) << 16);
  }

  static Values OfNeighbours(Values first, Values second) {
    const Words halves[] = {Rounded(Words(first)), Rounded(Words(second))};
    Words pairs{};
    for (int at = 0; at < 2 * SAMESIGHT_LANES; ++at) pairs[at / 2] |= halves[at / SAMESIGHT_LANES][at % SAMESIGHT_LANES] << at % 2 * 16;
    return Values(pairs);
  }

  static Values OfLanes(Values first, Values second) { return Values(Rounded(Words(first)) | Rounded(Words(second)) << 16); }

  static Words Rounded(Words bits) {
    const Words magnitude = bits & 0x7fffffff, nearest = bits + 0x7fff + (bits >> 16 & 1);
    return (magnitude > 0x7f800000 ? bits | 0x400000 : magnitude < 0x800000 ? bits & 0x80000000 : nearest) >> 16;
  }
};

#include "../../engine/kernels/steps.inc"
}  // namespace samesight::portable

// GCC takes these for headers.
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#include "../../engine/kernels/chain.cc"
#include "../../engine/kernels/dispatch.cc"
#include "../../engine/kernels/team.cc"
