#include "targets.h"

#if defined(__x86_64__)
SAMESIGHT_BEGIN(SAMESIGHT_AVX512)
#define SAMESIGHT_LANES 16
#define SAMESIGHT_REGISTERS 32
#define SAMESIGHT_HAS_PAIRS
namespace samesight::avx512 {
#include "bf16.inc"
#include "steps.inc"
}
SAMESIGHT_END
#endif
