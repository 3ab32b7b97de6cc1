// A vector of floats. Nothing is read or written beyond a tensor's own elements.

constexpr int64_t kLanes = SAMESIGHT_LANES;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
typedef float Floats __attribute__((vector_size(4 * kLanes)));
typedef uint32_t Bits __attribute__((vector_size(4 * kLanes)));

#define SAMESIGHT_INLINE inline __attribute__((always_inline))
#define SAMESIGHT_UNROLL _Pragma("GCC unroll 32")

SAMESIGHT_INLINE Floats Splat(float value) { return value - Floats{}; }

SAMESIGHT_INLINE Floats Load(const float* from) {
  Floats values;
  __builtin_memcpy(&values, from, sizeof values);
  return values;
}

SAMESIGHT_INLINE void Store(Floats values, float* to) { __builtin_memcpy(to, &values, sizeof values); }

// For a value that is used twice, which GCC would otherwise load twice.
SAMESIGHT_INLINE Floats InRegister(Floats values) {
#if SAMESIGHT_LANES >= 8
  asm("" : "+v"(values));
#endif
  return values;
}

// Fewer than a vector's floats, in pieces whose size the compiler knows.
SAMESIGHT_INLINE void CopyFew(const float* from, float* to, int64_t count) {
  SAMESIGHT_UNROLL
  for (int piece = kLanes / 2; piece > 0; piece /= 2) {
    if (!(count & piece)) continue;
    __builtin_memcpy(to, from, piece * sizeof *to);
    from += piece, to += piece;
  }
}

// The lanes from `count` on are zero.
SAMESIGHT_INLINE Floats Load(const float* from, int64_t count) {
  if (__builtin_expect(count >= kLanes, 1)) return Load(from);
#if SAMESIGHT_LANES == 16
  return _mm512_maskz_loadu_ps((1u << count) - 1, from);
#elif SAMESIGHT_LANES == 8
  return _mm256_maskload_ps(from, _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)));
#else
  float part[kLanes] = {};
  CopyFew(from, part, count);
  return Load(part);
#endif
}

SAMESIGHT_INLINE void Store(Floats values, float* to, int64_t count) {
  if (__builtin_expect(count >= kLanes, 1)) return Store(values, to);
#if SAMESIGHT_LANES == 16
  _mm512_mask_storeu_ps(to, (1u << count) - 1, values);
#else
  float part[kLanes];
  Store(values, part);
  CopyFew(part, to, count);
#endif
}

// A NaN in `values` stays. Against a constant, GCC would compare and blend.
#if SAMESIGHT_LANES == 16
SAMESIGHT_INLINE Floats AtLeast(Floats values, Floats low) { return _mm512_max_ps(low, values); }
SAMESIGHT_INLINE Floats AtMost(Floats values, Floats high) { return _mm512_min_ps(high, values); }
#elif SAMESIGHT_LANES == 8
SAMESIGHT_INLINE Floats AtLeast(Floats values, Floats low) { return _mm256_max_ps(low, values); }
SAMESIGHT_INLINE Floats AtMost(Floats values, Floats high) { return _mm256_min_ps(high, values); }
#else
SAMESIGHT_INLINE Floats AtLeast(Floats values, Floats low) { return low > values ? low : values; }
SAMESIGHT_INLINE Floats AtMost(Floats values, Floats high) { return high < values ? high : values; }
#endif

// Each lane, swapped with the one that is `kDistance` from it.
template <int kDistance>
SAMESIGHT_INLINE Floats Swapped(Floats values) {
#define SAMESIGHT_FOUR(first) (first) ^ kDistance, (first + 1) ^ kDistance, (first + 2) ^ kDistance, (first + 3) ^ kDistance
#if SAMESIGHT_LANES == 4
#define SAMESIGHT_ORDER SAMESIGHT_FOUR(0)
#elif SAMESIGHT_LANES == 8
#define SAMESIGHT_ORDER SAMESIGHT_FOUR(0), SAMESIGHT_FOUR(4)
#else
#define SAMESIGHT_ORDER SAMESIGHT_FOUR(0), SAMESIGHT_FOUR(4), SAMESIGHT_FOUR(8), SAMESIGHT_FOUR(12)
#endif
#if defined(__clang__)
  return __builtin_shufflevector(values, values, SAMESIGHT_ORDER);
#else
  return __builtin_shuffle(values, Bits{SAMESIGHT_ORDER});
#endif
}

// These two give their result in every lane.
template <int kDistance = kLanes / 2>
SAMESIGHT_INLINE Floats SumAcross(Floats values) {
  if constexpr (kDistance == 0) return values;
  else return SumAcross<kDistance / 2>(values + Swapped<kDistance>(values));
}

template <int kDistance = kLanes / 2>
SAMESIGHT_INLINE Floats MaximumAcross(Floats values) {
  if constexpr (kDistance == 0) return values;
  else return MaximumAcross<kDistance / 2>(AtLeast(values, Swapped<kDistance>(values)));
}

// Asks for memory that will soon be needed. The address need not be valid, so no pointer may hold it.
SAMESIGHT_INLINE void Prefetch(const float* start, int64_t floats) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(start) + floats * sizeof(float)));
}

// The same, into the second-level cache.
SAMESIGHT_INLINE void PrefetchFar(const float* start, int64_t floats) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(start) + floats * sizeof(float)), 0, 2);
}

// What a window reads beyond the edge of a map. Pages that are never written take no memory.
class Zeros {
 public:
  explicit Zeros(int64_t count) : start_(static_cast<float*>(std::calloc(count, sizeof(float)))) {
    if (!start_) throw std::bad_alloc();
  }
  Zeros(const Zeros&) = delete;
  ~Zeros() { std::free(start_); }
  const float* start() const { return start_; }

 private:
  float* const start_;
};
