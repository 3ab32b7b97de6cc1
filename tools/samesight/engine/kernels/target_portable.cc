#include "targets.h"

#define SAMESIGHT_LANES 4
#if defined(__aarch64__)
#define SAMESIGHT_REGISTERS 32
#else
#define SAMESIGHT_REGISTERS 16
#endif
namespace samesight::portable {
#include "steps.inc"
}
