#include "edgetpu/testing/images.h"

#include <filesystem>
#include <fstream>
#include <memory>
#include <numeric>

#include "edgetpu/testing/exif.h"
#include "gtest/gtest.h"

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#include "stb_image.h"

namespace coral {
namespace {

constexpr int64_t kMaxPixels = 150'000'000, kMaxFileBytes = 1 << 30;
constexpr int kRgb = 3;

// stb reads zeros past the end of a file, and says nothing. This source notices.
struct Source {
  std::string_view rest;
  bool overrun = false;

  static int Read(void* self, char* destination, int count) {
    Source& source = *static_cast<Source*>(self);
    const size_t copied = source.rest.copy(destination, count);
    source.rest.remove_prefix(copied);
    // It asks for 128 bytes to fill its own buffer, and for any other number only if it needs them all.
    source.overrun |= copied < size_t(count) && (copied == 0 || count != sizeof(stbi__context::buffer_start));
    return copied;
  }
  static void Skip(void* self, int count) {
    std::string_view& rest = static_cast<Source*>(self)->rest;
    rest.remove_prefix(std::min<size_t>(count, rest.size()));
  }
  static int AtEnd(void* self) { return static_cast<Source*>(self)->rest.empty(); }
};

Image Upright(const uint8_t* rgb, int height, int width, int orientation, int channels) {
  const bool transposed = orientation >= 5;
  const bool flip_x = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool flip_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image image{{transposed ? width : height, transposed ? height : width, channels}, {}};
  image.pixels.reserve(size_t(height) * width * channels);
  for (int row = 0; row < image.dims[0]; ++row) {
    for (int column = 0; column < image.dims[1]; ++column) {
      const size_t x = transposed ? row : column, y = transposed ? column : row;
      const uint8_t* pixel = rgb + kRgb * ((flip_y ? height - 1 - y : y) * width + (flip_x ? width - 1 - x : x));
      if (channels == kRgb) {
        image.pixels.insert(image.pixels.end(), pixel, pixel + kRgb);
      } else {
        image.pixels.push_back(std::accumulate(pixel, pixel + kRgb, 0) / kRgb);
      }
    }
  }
  return image;
}

}  // namespace

StatusOr<Image> ReadImage(const std::string& path, int channels) {
  if (channels != 1 && channels != kRgb) {
    return Status(StatusCode::kInvalidArgument, "an image has 1 or 3 channels, not ", channels, ".");
  }
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) return Status(StatusCode::kNotFound, "cannot read ", path, ": ", error.message(), ". Check the path.");
  const Status too_large(StatusCode::kInvalidArgument, path, " is over 1 GB or 150 million pixels. Shrink it.");
  if (size > kMaxFileBytes) return too_large;
  std::string bytes(size, 0);
  std::ifstream(path, std::ios::binary).read(bytes.data(), size);
  int width = 0, height = 0, own_channels = 0;
  stbi_info_from_memory(reinterpret_cast<const uint8_t*>(bytes.data()), size, &width, &height, &own_channels);
  if (std::abs(int64_t{width} * height) > kMaxPixels) return too_large;
  Source source{bytes};
  const stbi_io_callbacks callbacks{Source::Read, Source::Skip, Source::AtEnd};
  const std::unique_ptr<uint8_t, void (*)(void*)> rgb(
      stbi_load_from_callbacks(&callbacks, &source, &width, &height, &own_channels, kRgb), stbi_image_free);
  if (!rgb || source.overrun || width < 1 || height < 1) {
    return Status(StatusCode::kInvalidArgument, path, " is not a whole BMP, JPEG or PNG image. Save it again as one.");
  }
  return Upright(rgb.get(), height, width, JpegOrientation(bytes), channels);
}

std::vector<uint8_t> GetInputFromImage(const std::string& image_path, const ImageDims& target_dims) {
  const auto [height, width, channels] = target_dims;
  if (height < 1 || width < 1 || int64_t{height} * width > kMaxPixels) {
    ADD_FAILURE() << "cannot resize " << image_path << " to a height of " << height << " and a width of " << width;
    return {};
  }
  const StatusOr<Image> image = ReadImage(image_path, channels);
  if (!image.ok()) {
    ADD_FAILURE() << image.status();
    return {};
  }
  std::vector<uint8_t> resized(size_t(height) * width * channels);
  ResizeBilinear(image->pixels.data(), image->dims, resized.data(), target_dims);
  return resized;
}

}  // namespace coral
