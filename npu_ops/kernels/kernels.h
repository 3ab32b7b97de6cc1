// The CPU's operators. Callers check shapes; any values are safe. A false or negative result means out of memory.
#pragma once

#include <cstdint>

#include "samesight/base/cpp/instructions.h"

namespace npu_ops {

using samesight::Instructions;

struct Execution {
  Instructions instructions;
  int64_t threads;
};

// Arrays are contiguous, and of doubles or else floats, except where strides are given.
struct Pooling {
  bool doubles;
  int64_t batch, channels, height, width;
  int64_t strides[4];  // Of the features, in elements. Their gradient is contiguous.
  const void* rois;    // (count, 6)
  int64_t count, pooled_height, pooled_width, sampling_ratio;
  double spatial_scale;
  bool aligned, clockwise;
};

// Boxes are rows of five doubles: cx, cy, w, h and a clockwise angle.
struct Overlapping {
  const double *first, *second;
  int64_t rows, columns;
  bool aligned;        // Row i with column i alone.
  bool of_first;       // Over the first box's area, and not the union's.
  bool doubles;        // Of the result.
};

struct Suppressing {
  const double* boxes;  // Best first within each group.
  const int64_t* group_ends;
  int64_t groups;
  double threshold;
  bool doubles;  // Otherwise the overlap and the threshold are compared as floats.
};

extern "C" {

// The best that this processor runs, of those that have kernels of their own.
Instructions npu_ops_instructions();

// pooled: (count, channels, pooled_height, pooled_width).
bool npu_ops_roi_align(const Pooling* pooling, const void* features, void* pooled, Execution execution);
bool npu_ops_roi_align_backward(const Pooling* pooling, const void* pooled, void* features, Execution execution);

// A pair that doubles cannot settle gets -1. Returns how many there are.
int64_t npu_ops_overlaps(const Overlapping* overlapping, void* overlaps, Execution execution);

bool npu_ops_nms(const Suppressing* suppressing, bool* kept, Execution execution);

}  // extern "C"

}  // namespace npu_ops
