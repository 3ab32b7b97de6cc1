#ifndef EDGETPU_CPP_RANKING_H_
#define EDGETPU_CPP_RANKING_H_

#include <algorithm>
#include <cmath>
#include <vector>

#include "edgetpu/cpp/status.h"

namespace coral {

// The places of the `top_k` highest scores that reach `threshold`, best first. Of equal scores the earlier comes first.
inline StatusOr<std::vector<int>> BestPlaces(const float* scores, size_t count, float threshold, int top_k) {
  if (top_k <= 0) return Status(StatusCode::kInvalidArgument, "top_k is ", top_k, ". Give 1 or more.");
  if (std::isnan(threshold)) return Status(StatusCode::kInvalidArgument, "threshold is NaN. Give a number.");
  std::vector<int> places;
  for (size_t place = 0; place < count; ++place) {
    if (scores[place] >= threshold) places.push_back(place);
  }
  const auto end = places.begin() + std::min<size_t>(top_k, places.size());
  std::partial_sort(places.begin(), end, places.end(),
                    [&](int a, int b) { return scores[a] != scores[b] ? scores[a] > scores[b] : a < b; });
  places.erase(end, places.end());
  return places;
}

}  // namespace coral

#endif  // EDGETPU_CPP_RANKING_H_
