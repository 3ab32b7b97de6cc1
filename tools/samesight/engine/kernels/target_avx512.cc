#include "targets.h"

#if defined(__x86_64__)
SAMESIGHT_BEGIN(SAMESIGHT_AVX512)
#define SAMESIGHT_LANES 16
#define SAMESIGHT_REGISTERS 32
namespace samesight::avx512 {
#include "steps.inc"
}
SAMESIGHT_END
#endif
