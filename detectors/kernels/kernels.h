// The CPU kernels' interface: pointers and shapes, with C linkage. binding.py mirrors it.
#pragma once

#include <cstdint>

#include "samesight/base/cpp/instructions.h"

namespace detectors {

using samesight::Instructions;

enum class Type : int64_t { kFloat32, kBfloat16, kFloat16 };

enum class Method : int64_t {
  kFloat,     // Products of floats.
  kWinograd,  // A quarter as many, for 3x3 with stride and padding 1, where 16 divides the channels.
  kBfloat16,  // Needs kAvx512Bf16.
  kBytes,     // Quantised inputs times whole weights in [-127, 127]. Needs kAvx512Vnni.
  // As kWinograd, with a stride of 1 or 2, where each output sees only its own group. `channels` are a group's: 16,
  // 32 or 64. The input has `outputs` channels, which 64 divides.
  kGrouped,
};

struct Filter {
  Method method;
  int64_t outputs, channels, size, stride, padding;
};

struct Convolution {
  Filter filter;
  int64_t batch, height, width;  // Of the input.
  Type input_type, output_type;
  const void* input;    // NHWC.
  const void* weights;  // From detectors_pack.
  const float* bias;    // [outputs].
  // With kBytes, or to imitate it with kFloat, else null. Each window of x * gain is rounded to 256 levels over
  // its own range, and each sum is multiplied by its scale. gain: [size, size, channels]. scale and the totals of
  // each output's weights: [outputs].
  const float *gain, *scale, *totals;
  // Null, or added before the ReLU: NHWC in the output's type, its height and width divided by 2^residual_shift.
  const void* residual;
  int64_t residual_shift, relu;
  void* output;  // NHWC.
};

struct Normalisation {
  int64_t batch, height, width, channels, groups;  // 16 and the groups divide the channels.
  double epsilon;
  Type output_type;
  const float *input, *weight, *bias;  // NHWC, [channels] and [channels].
  const void* residual;                // As a convolution's, as are the rest.
  int64_t residual_shift, relu;
  void* output;
};

struct Level {
  const void* features;  // NHWC.
  int64_t height, width;
  double scale;  // From the image's pixels to this level's.
};

struct Pooling {
  const Level* levels;
  int64_t level_count, batch, channels, rois, size, sampling_ratio, aligned;
  Type type;
  const float* boxes;     // [rois, 4]: x0 y0 x1 y1.
  const int64_t* places;  // [rois, 2]: image and level. Zeros result where either is out of range.
  void* output;           // [rois, size, size, channels].
};

// Those that return a bool give false if memory ran out, and have then written nothing useful.
extern "C" {

Instructions detectors_instructions();

int64_t detectors_packed_bytes(const Filter* filter);

// weights: [outputs, size, size, channels].
void detectors_pack(const Filter* filter, const float* weights, void* packed, int64_t threads);

bool detectors_convolve(const Convolution* convolution, Instructions instructions, int64_t threads);

bool detectors_group_norm(const Normalisation* normalisation, Instructions instructions, int64_t threads);

bool detectors_roi_align(const Pooling* pooling, Instructions instructions, int64_t threads);

// Greedy NMS within each group. boxes: [groups, count, 4]. scores and kept: [groups, count]. A box takes part if
// its score is above -inf. `kept` gets the scores of each group's best `limit` survivors, and -inf elsewhere.
bool detectors_nms(const float* boxes, const float* scores, int64_t groups, int64_t count, double threshold,
                   int64_t limit, float* kept, int64_t threads);

// Stretches a [size, size] mask over a box in an image, and writes COCO's run lengths of where it is 0.5 or more.
// Returns how many there are, which may be more than `capacity`, or -1 if memory ran out.
int64_t detectors_paste_runs(const float* mask, int64_t size, const float* box, int64_t height, int64_t width,
                             int64_t* runs, int64_t capacity);

// Stretches each of maps [boxes, count, size, size] bicubically to its box's sides [boxes, 2], a width and a height
// of 1 or more. peaks: [boxes, count, 3], the x, y and value of the first of its highest pixels.
bool detectors_find_peaks(const float* maps, const int64_t* sides, int64_t boxes, int64_t count, int64_t size,
                          float* peaks, int64_t threads);
}

}  // namespace detectors
