#include "targets.h"

#if defined(__x86_64__)
SAMESIGHT_BEGIN("avx2,fma,avx512f,avx512dq,avx512vl")
#define SAMESIGHT_LANES 16
#define SAMESIGHT_REGISTERS 32
namespace samesight::avx512 {
#include "steps.inc"
}
SAMESIGHT_END
#endif
