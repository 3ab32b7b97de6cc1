// Steering a model round LiteRT's faults, without changing what it computes. The file must have been verified.

#ifndef EDGETPU_CPP_REWRITING_H_
#define EDGETPU_CPP_REWRITING_H_

#include <cstddef>
#include <vector>

namespace coral {

// How many filters have one scale where LiteRT reads one for each channel. Its kernels for depthwise and grouped
// convolutions of floats by int8 weights then multiply by whatever lies in memory after that scale.
size_t CountMisreadFilters(const std::vector<char>& file);

// The same model, in which each such filter has its scale once for each channel. In a grouped filter the first differs
// in its last bit.
//
// copy_outputs: whether to put one more operator before each output, which copies it. An operator that learns its
// output's shape as it runs allocates that tensor itself, and LiteRT's C interface cannot read it. The copy is prepared
// afterwards, and writes into the caller's buffer.
std::vector<char> Rewritten(std::vector<char> file, bool copy_outputs);

}  // namespace coral

#endif  // EDGETPU_CPP_REWRITING_H_
