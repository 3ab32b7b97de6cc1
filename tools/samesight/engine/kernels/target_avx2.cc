#include "targets.h"

#if defined(__x86_64__)
SAMESIGHT_BEGIN(SAMESIGHT_AVX2)
#define SAMESIGHT_LANES 8
#define SAMESIGHT_REGISTERS 16
namespace samesight::avx2 {
#include "steps.inc"
}
SAMESIGHT_END
#endif
