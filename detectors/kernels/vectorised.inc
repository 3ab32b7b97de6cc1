// One target's kernels. Each part builds on those above it.
namespace {
#include "detectors/kernels/vectors.inc"
#include "detectors/kernels/product.inc"
#include "detectors/kernels/sparse.inc"
#include "detectors/kernels/outputs.inc"
#include "detectors/kernels/direct.inc"
#include "detectors/kernels/winograd.inc"
#include "detectors/kernels/group_norm.inc"
#include "detectors/kernels/roi_align.inc"

// Runs each of a kernel's tasks, with scratch memory.
template <typename Kernel>
bool Run(const Kernel& kernel, int64_t threads) {
  bool done = true;
  Shares shares(kernel.count(), threads);
#pragma omp parallel num_threads(threads) reduction(&& : done)
  {
    for (int64_t own = shares.Join(), index; (index = shares.Next(own)) >= 0; shares.Finish()) {
      float* scratch = static_cast<float*>(Scratch(kernel.scratch_words() * 4));
      if (scratch) kernel.Run(index, scratch);
      done = done && scratch;
    }
    shares.Wait();
  }
  return done;
}

template <Type kType>
bool ConvolveFrom(const Convolution& convolution, int64_t threads) {
  const Method method = convolution.filter.method;
  if (method == Method::kWinograd) return Run(Winograd<kType, false>(convolution, threads), threads);
  if (method == Method::kGrouped) return Run(Winograd<kType, true>(convolution, threads), threads);
  if constexpr (kLanes == 16) {
    if (method == Method::kBytes) return Run(Direct<kType, Method::kBytes>(convolution, threads), threads);
    if (method == Method::kBfloat16) return Run(Direct<kType, Method::kBfloat16>(convolution, threads), threads);
  }
  return Run(Direct<kType, Method::kFloat>(convolution, threads), threads);
}
}  // namespace

bool Convolve(const Convolution& convolution, int64_t threads) {
  if (convolution.input_type == Type::kBfloat16) return ConvolveFrom<Type::kBfloat16>(convolution, threads);
  if (convolution.input_type == Type::kFloat16) return ConvolveFrom<Type::kFloat16>(convolution, threads);
  return ConvolveFrom<Type::kFloat32>(convolution, threads);
}

bool GroupNorm(const Normalisation& job, int64_t threads) {
  const std::unique_ptr<Moments[]> moments(new (std::nothrow) Moments[job.batch * NormBlocks::InImage(job) * job.groups]);
  const Measuring measuring(job, moments.get());
  if (!moments || !Run(measuring, threads)) return false;
  measuring.Merge();
  if (job.output_type == Type::kBfloat16) return Run(Normalising<Type::kBfloat16>(job, moments.get()), threads);
  if (job.output_type == Type::kFloat16) return Run(Normalising<Type::kFloat16>(job, moments.get()), threads);
  return Run(Normalising<Type::kFloat32>(job, moments.get()), threads);
}

bool RoiAlign(const Pooling& pooling, int64_t threads) {
  if (pooling.type == Type::kBfloat16) return Run(Pooler<Type::kBfloat16>(pooling), threads);
  if (pooling.type == Type::kFloat16) return Run(Pooler<Type::kFloat16>(pooling), threads);
  return Run(Pooler<Type::kFloat32>(pooling), threads);
}
