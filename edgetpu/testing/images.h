// Image files as a model's input.

#ifndef EDGETPU_TESTING_IMAGES_H_
#define EDGETPU_TESTING_IMAGES_H_

#include <string>
#include <vector>

#include "edgetpu/cpp/resize.h"
#include "edgetpu/cpp/status.h"

namespace coral {

struct Image {
  ImageDims dims{};
  std::vector<uint8_t> pixels;
};

// A BMP, JPEG or PNG file with 3 channels, RGB, or with 1, their mean. A JPEG is turned as its EXIF says.
StatusOr<Image> ReadImage(const std::string& path, int channels);

// The same, resized by ResizeBilinear. If it cannot be read, the test fails and the result is empty.
std::vector<uint8_t> GetInputFromImage(const std::string& image_path, const ImageDims& target_dims);

}  // namespace coral

#endif  // EDGETPU_TESTING_IMAGES_H_
