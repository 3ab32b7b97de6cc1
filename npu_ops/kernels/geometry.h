// The overlap of two rotated boxes.
//
// Stretching the plane keeps ratios of areas, so the first box is made the square [-1, 1] x [-1, 1]. The second is
// then a parallelogram, and by Green's theorem their shared area is the integral of clamp(y) d clamp(x) around it.
// That is continuous in the corners. No vertex is sorted or judged to be inside, so rounding cannot tip a decision.
#pragma once

#include <cmath>

namespace npu_ops {

// These compile to one instruction, unlike `fmin` and `fmax`, and give `b` for NaN.
inline double Min(double a, double b) { return a < b ? a : b; }
inline double Max(double a, double b) { return a > b ? a : b; }
inline double Clamp(double value) { return Min(Max(value, -1), 1); }

struct Bounds {
  double left = INFINITY, top = INFINITY, right = -INFINITY, bottom = -INFINITY;

  bool Meets(const Bounds& other) const {
    return (left <= other.right) & (other.left <= right) & (top <= other.bottom) & (other.top <= bottom);
  }

  void Include(const Bounds& other) {
    *this = {Min(left, other.left), Min(top, other.top), Max(right, other.right), Max(bottom, other.bottom)};
  }
};

struct Box {
  double x, y, width, height, angle, cos, sin;

  static Box From(const double* row) {
    return {row[0], row[1], row[2], row[3], row[4], std::cos(row[4]), std::sin(row[4])};
  }

  bool HasArea() const {
    return width > 0 && height > 0 && std::isfinite(x) && std::isfinite(y) && std::isfinite(width) &&
           std::isfinite(height) && std::isfinite(angle);
  }

  // Never too small. Those of a box without area are NaN, and meet nothing.
  Bounds Bound() const {
    if (!HasArea()) return {NAN, NAN, NAN, NAN};
    constexpr double kHalf = 0.5 + 1e-12;
    const double across = kHalf * width * std::fabs(cos) + kHalf * height * std::fabs(sin);
    const double down = kHalf * width * std::fabs(sin) + kHalf * height * std::fabs(cos);
    return {x - across, y - down, x + across, y + down};
  }
};

// The centre of one box, and half of each of its sides, where another is the square.
struct Pose {
  double x, y, width_x, width_y, height_x, height_y;

  Pose(const Box& square, const Box& box) {
    const bool parallel = square.angle == box.angle;
    const double cos = parallel ? 1 : square.cos * box.cos + square.sin * box.sin;
    const double sin = parallel ? 0 : square.cos * box.sin - square.sin * box.cos;
    const double dx = box.x - square.x, dy = box.y - square.y;
    const double across = 1 / square.width, down = 1 / square.height;
    x = (dx * square.cos + dy * square.sin) * across * 2;
    y = (dy * square.cos - dx * square.sin) * down * 2;
    width_x = box.width * cos * across, width_y = box.width * sin * down;
    height_x = -box.height * sin * across, height_y = box.height * cos * down;
  }
};

// The integral of clamp(y) d clamp(x) along an edge.
inline double EdgeIntegral(double x0, double y0, double x1, double y1) {
  const double from = Clamp(x0), to = Clamp(x1), slope = (y1 - y0) / (x1 - x0);
  const double y_from = y0 + (from - x0) * slope, y_to = y0 + (to - x0) * slope;
  const double low = Min(y_from, y_to), high = Max(y_from, y_to), bottom = Clamp(low), top = Clamp(high);
  const double above = Max(high - Max(low, 1), 0), below = Max(Min(high, -1) - low, 0);
  const double mean = ((top - bottom) * (top + bottom) / 2 + above - below) / (high - low);
  return from == to ? 0 : (to - from) * (bottom == top ? top : mean);
}

// How far the square lies beyond the two edges that run along (ax, ay), times their length.
inline double Gap(const Pose& pose, double ax, double ay, double area) {
  return std::fabs(pose.x * ay - pose.y * ax) - std::fabs(ax) - std::fabs(ay) - area;
}

// The shared area, over the union's or the first box's. Both boxes have area.
inline double Overlap(const Box& first, const Box& second, bool of_first) {
  const Pose p(first, second);
  const double x0 = p.x - p.width_x - p.height_x, y0 = p.y - p.width_y - p.height_y;
  const double x1 = p.x - p.width_x + p.height_x, y1 = p.y - p.width_y + p.height_y;
  const double x2 = p.x + p.width_x + p.height_x, y2 = p.y + p.width_y + p.height_y;
  const double x3 = p.x + p.width_x - p.height_x, y3 = p.y + p.width_y - p.height_y;
  const double integral = EdgeIntegral(x0, y0, x1, y1) + EdgeIntegral(x1, y1, x2, y2) +
                          EdgeIntegral(x2, y2, x3, y3) + EdgeIntegral(x3, y3, x0, y0);
  const double area = p.width_x * p.height_y - p.width_y * p.height_x;
  // The integral would leave a trace of rounding where callers test for zero.
  const bool apart = (std::fabs(p.y) >= 1 + std::fabs(p.width_y) + std::fabs(p.height_y)) |
                     (Gap(p, p.width_x, p.width_y, area) > 0) | (Gap(p, p.height_x, p.height_y, area) > 0);
  // Each box lies in a strip as wide as it is thin. This holds where a needle's edges are lost in rounding.
  const double across = 1 / first.width, down = 1 / first.height;
  const double in_strips =
      Min(Min(second.width, second.height) * (across + down), (second.width + second.height) * Min(across, down));
  const double shared = apart ? 0 : Min(Max(integral / 4, 0), Min(in_strips, Min(area, 1)));
  return of_first ? shared : Min(shared / (1 + area - shared), 1);
}

// Among boxes whose sides are all within this factor, doubles are good to about 1e-6.
constexpr double kSafeRatio = 1e9;

// Whether nothing overflows among boxes with sides in this range.
inline bool IsInRange(double thinnest, double longest) {
  return thinnest > 1e-305 && longest < 1e305 && longest / thinnest < 1e75;
}

// Whether rounding may have moved `Overlap` by over 1e-5. It takes an edge that runs through the first box, which
// is so thin or small that the edge's place is lost.
inline bool IsDoubtful(const Box& first, const Box& second, bool of_first) {
  const double thinnest = Min(first.width, first.height), longest = Max(first.width, first.height);
  const double other_thinnest = Min(second.width, second.height), other_longest = Max(second.width, second.height);
  constexpr double kNegligible = 1e7, kRounding = 2e-15;
  if (!of_first && (Max(thinnest / other_thinnest, other_thinnest / thinnest) > kNegligible ||
                    Max(longest / other_longest, other_longest / longest) > kNegligible)) {
    return false;
  }
  if (!IsInRange(Min(thinnest, other_thinnest), Max(longest, other_longest))) return true;
  const Pose p(second, first);
  const double dx = std::fabs(first.x - second.x), dy = std::fabs(first.y - second.y);
  const double turned = first.angle == second.angle ? 0 : longest + other_longest;
  const auto is_lost = [&](double centre, double reach, double side, double offset) {
    const double error = kRounding * (1 + (offset + turned) / side);
    return error > 1e-6 * reach && std::fabs(std::fabs(centre) - 1) <= reach + 4 * error;
  };
  const double cos = std::fabs(second.cos), sin = std::fabs(second.sin);
  return is_lost(p.x, std::fabs(p.width_x) + std::fabs(p.height_x), second.width, dx * cos + dy * sin) ||
         is_lost(p.y, std::fabs(p.width_y) + std::fabs(p.height_y), second.height, dx * sin + dy * cos);
}

}  // namespace npu_ops
