#ifndef EDGETPU_CPP_RESIZE_H_
#define EDGETPU_CPP_RESIZE_H_

#include <array>
#include <cstdint>

namespace coral {

// Height, width and channels.
using ImageDims = std::array<int, 3>;

// TFLite's RESIZE_BILINEAR without half-pixel centres or aligned corners, truncated to uint8. Coral's models are tested
// with it. `resized` gets the first `to[2]` of the `from[2]` channels. No length is below 1.
void ResizeBilinear(const uint8_t* pixels, const ImageDims& from, uint8_t* resized, const ImageDims& to);

}  // namespace coral

#endif  // EDGETPU_CPP_RESIZE_H_
