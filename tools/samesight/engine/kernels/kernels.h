// The C interface of the CPU engine. binding.py mirrors it.
#pragma once

#include <cstdint>

#include "samesight/base/cpp/instructions.h"

namespace samesight {

constexpr int kRank = 6;

// Floats in one of a run's regions of memory. Axes are aligned to the right, and those before them have length 1.
struct Tensor {
  int64_t region;  // Negative if there is no such tensor.
  int64_t offset;
  int64_t shape[kRank];
  int64_t strides[kRank];
};

// The axes of the maps that windows slide over.
enum Axis { kGroup = 1, kImage, kY, kX, kChannel };

enum class Kind : int64_t {
  // On maps. `other` holds the weights, in panels of outputs.
  kDirect,     // [group, panel, tap and channel, output]
  kWinograd2,  // [panel, plane, channel, output]
  kWinograd4,
  kDepthwise,  // [panel, tap, lane]
  kMaximumPool,
  kAveragePool,  // `other` is [y, x]: what each sum is multiplied by.
  kNearest,      // `other` has the source coordinate of each line, and then of each column.
  kBilinear,
  // Along the last axis.
  kSoftmax,
  kLayerNorm,  // `other` is the scale.
  kSum,        // Times `factor`.
  kToPairs,    // Rounds each two values to bf16, which take one float's place. It has `in_pairs`.
  // For each matrix: `input` has the queries, `other` the keys and `bias` the values, one in a row. The last two are dense.
  kAttention,  // The scores are multiplied by `factor`.
  // Of `input` and `other`, element by element.
  kCopy,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kPrelu,
};

enum class Function : int64_t {
  kIdentity,
  kClip,         // Between alpha and beta.
  kLeakyRelu,    // With the slope alpha.
  kSigmoid,
  kSwish,        // x sigmoid(alpha x)
  kHardSigmoid,  // clip(alpha x + beta, 0, 1)
  kHardSwish,    // x times that.
  kGelu,
  kGeluByTanh,
  kTanh,
  kMish,
  kExp,
  kSqrt,
  kZeroForNan,
  kToBf16,  // The nearest, and the even one of two.
};

struct Activation {
  Function function;
  float alpha, beta;
};

// A convolution writes clip(activation(sums + bias) + residual, bounds). The last axis of its output is dense.
struct Operation {
  Kind kind;
  Tensor output, input, other, bias, residual;
  int64_t window[2], stride[2], dilation[2], padding[2];
  Activation activation;
  float bounds[2], epsilon, factor;
  // Only the next operation reads its output, which is dense and alone in its region. They take turns on a few lines
  // at a time, and the output stays in the cache. Both are direct or depthwise convolutions, pools, or kToPairs of maps.
  int64_t feeds_next;
  // Many of the input's values may be zero.
  int64_t follows_relu;
  // It needs kAvx512Bf16. A direct convolution's input and weights are pairs of channels, as kToPairs makes them. Attention's
  // keys are pairs too, and its values are transposed, in pairs of keys. Shapes and strides count pairs, and sums stay floats.
  int64_t in_pairs;
};

class Program;
class Team;

extern "C" {
// The fastest that this processor runs, of those that have kernels of their own.
Instructions samesight_instructions();
int64_t samesight_lanes(Instructions instructions);
int64_t samesight_widest_panel(Instructions instructions);

// These return null if there is no memory, or no thread can be started.
Program* samesight_program(const Operation* operations, int64_t count, Instructions instructions, int64_t threads);
Team* samesight_team(int64_t threads);
void samesight_free_program(Program* program);
void samesight_free_team(Team* team);

// A team runs one program at a time, and a program may run on many teams. `seconds` is null, or gains each
// operation's time, or each chain's. False if there is no memory.
bool samesight_run(const Program* program, Team* team, float* const* regions, double* seconds);
}

}  // namespace samesight
