#ifndef EDGETPU_CPP_BOXES_H_
#define EDGETPU_CPP_BOXES_H_

#include <algorithm>
#include <ostream>

namespace coral {

// In fractions of the image, and in SSD's order: y comes first.
struct BoxCornerEncoding {
  float ymin, xmin, ymax, xmax;
};

inline std::ostream& operator<<(std::ostream& out, const BoxCornerEncoding& box) {
  return out << "x " << box.xmin << ".." << box.xmax << ", y " << box.ymin << ".." << box.ymax;
}

// 0 for a box that is empty or inside out.
inline float ComputeBoxArea(const BoxCornerEncoding& box) {
  return std::max(box.ymax - box.ymin, 0.f) * std::max(box.xmax - box.xmin, 0.f);
}

inline float IntersectionOverUnion(const BoxCornerEncoding& a, const BoxCornerEncoding& b) {
  const float shared = ComputeBoxArea(
      {std::max(a.ymin, b.ymin), std::max(a.xmin, b.xmin), std::min(a.ymax, b.ymax), std::min(a.xmax, b.xmax)});
  return shared > 0 ? shared / (ComputeBoxArea(a) + ComputeBoxArea(b) - shared) : 0;
}

}  // namespace coral

#endif  // EDGETPU_CPP_BOXES_H_
