// One target's kernels. Each part builds on those above it.
namespace {
#include "vectors.inc"
#include "activations.inc"
#include "outputs.inc"
#include "product.inc"
#include "sparse.inc"
#include "direct.inc"
#include "winograd.inc"
#include "depthwise.inc"
#include "windows.inc"
#include "resize.inc"
#include "rows.inc"
#include "pairing.inc"
#include "attention.inc"
#include "elementwise.inc"
}  // namespace

const int64_t kLanesOfTarget = kLanes, kPanelOfTarget = kWidestPanel;

Step* NewStep(const Operation& operation, int64_t threads) {
#if defined(SAMESIGHT_HAS_PAIRS)
  if (operation.kind == Kind::kToPairs) return new Pairing<Pairs>(operation, threads);
  if (operation.in_pairs && operation.kind == Kind::kAttention) return new Attention<Pairs>(operation);
  if (operation.in_pairs) return new Direct<Pairs>(operation, threads);
#endif
  switch (operation.kind) {
    case Kind::kDirect: return new Direct<Singles>(operation, threads);
    case Kind::kWinograd2: return new Winograd<2>(operation, threads);
    case Kind::kWinograd4: return new Winograd<4>(operation, threads);
    case Kind::kDepthwise: return new Depthwise(operation, threads);
    case Kind::kMaximumPool:
    case Kind::kAveragePool: return new Pool(operation, threads);
    case Kind::kNearest:
    case Kind::kBilinear: return new Resize(operation, threads);
    case Kind::kSoftmax:
    case Kind::kLayerNorm:
    case Kind::kSum: return new AlongRows(operation);
    case Kind::kAttention: return new Attention<Singles>(operation);
    default: return new Elementwise(operation);
  }
}
