// Timing models with Google Benchmark. A model that fails marks the benchmark with its error.

#ifndef EDGETPU_TESTING_MODEL_BENCHMARKS_H_
#define EDGETPU_TESTING_MODEL_BENCHMARKS_H_

#include <string>
#include <vector>

#include "benchmark/benchmark.h"

namespace coral {

// One iteration is one run on a random input. The label names the device, which is "cpu" for a model that is not
// compiled for the Edge TPU.
void BenchmarkModelOnEdgeTpu(const std::string& model_path, benchmark::State& state);

// One iteration runs the models in turn, all on one Edge TPU, and so includes swapping their weights in its cache.
void BenchmarkModelsOnEdgeTpu(const std::vector<std::string>& model_paths, benchmark::State& state);

}  // namespace coral

#endif  // EDGETPU_TESTING_MODEL_BENCHMARKS_H_
