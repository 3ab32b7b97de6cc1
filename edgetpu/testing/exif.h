#ifndef EDGETPU_TESTING_EXIF_H_
#define EDGETPU_TESTING_EXIF_H_

#include <cstdint>
#include <string_view>

namespace coral {

// A JPEG's EXIF orientation, 1 to 8. It is 1, upright, for any other file and for damaged EXIF, as in viewers.
inline int JpegOrientation(std::string_view file) {
  using namespace std::string_view_literals;
  constexpr uint32_t kStartOfScan = 0xffda, kApp1 = 0xffe1, kOrientationTag = 0x112, kEntryBytes = 12;
  bool big_endian = true;
  const auto number = [&](std::string_view bytes, uint64_t at, int length) {
    uint32_t value = 0;
    for (int index = 0; index < length && at + length <= bytes.size(); ++index) {
      value = value << 8 | uint8_t(bytes[at + (big_endian ? index : length - 1 - index)]);
    }
    return value;
  };
  if (file.substr(0, 2) != "\xff\xd8") return 1;
  for (uint64_t at = 2; at + 10 < file.size() && number(file, at, 2) != kStartOfScan; at += 2 + number(file, at + 2, 2)) {
    if (number(file, at, 2) != kApp1 || file.substr(at + 4, 6) != "Exif\0\0"sv) continue;
    const std::string_view tiff = file.substr(at + 10, number(file, at + 2, 2));
    big_endian = tiff.substr(0, 2) == "MM";
    const uint64_t directory = number(tiff, 4, 4);
    for (uint32_t index = 0; index < number(tiff, directory, 2); ++index) {
      const uint64_t entry = directory + 2 + index * kEntryBytes;
      const int value = number(tiff, entry + 8, 2);
      if (number(tiff, entry, 2) == kOrientationTag && value >= 1 && value <= 8) return value;
    }
    break;
  }
  return 1;
}

}  // namespace coral

#endif  // EDGETPU_TESTING_EXIF_H_
