// A vector of floats, and moving it to and from each stored type.

constexpr int64_t kLanes = DETECTORS_LANES;
typedef float Floats __attribute__((vector_size(4 * kLanes)));
typedef int32_t Ints __attribute__((vector_size(4 * kLanes)));
typedef uint32_t Bits __attribute__((vector_size(4 * kLanes)));
typedef uint16_t Halves __attribute__((vector_size(2 * kLanes)));
typedef uint8_t Bytes __attribute__((vector_size(kLanes)));

#define DETECTORS_INLINE inline __attribute__((always_inline))

template <Type kType>
using Element = std::conditional_t<kType == Type::kFloat32, float, uint16_t>;

template <typename Vector>
DETECTORS_INLINE Vector Read(const void* from) {
  Vector value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <typename Vector>
DETECTORS_INLINE void Write(Vector value, void* to) {
  __builtin_memcpy(to, &value, sizeof value);
}

// GCC converts between these in halves, so the wide targets name their instructions.
#if DETECTORS_LANES == 16
DETECTORS_INLINE Bits Widen(Halves halves) { return Bits(_mm512_maskz_cvtepu16_epi32(-1, __m256i(halves))); }
DETECTORS_INLINE Halves Narrow(Bits bits) { return Halves(_mm512_maskz_cvtepi32_epi16(-1, __m512i(bits))); }
DETECTORS_INLINE Bytes ToBytes(Ints whole) { return Bytes(_mm512_maskz_cvtepi32_epi8(-1, __m512i(whole))); }
DETECTORS_INLINE Floats FromFloat16(Halves halves) { return _mm512_maskz_cvtph_ps(-1, __m256i(halves)); }
DETECTORS_INLINE Halves ToFloat16(Floats values) { return Halves(_mm512_maskz_cvtps_ph(-1, values, 0)); }
#else
DETECTORS_INLINE Halves Narrow(Bits bits) { return __builtin_convertvector(bits, Halves); }
DETECTORS_INLINE Bytes ToBytes(Ints whole) { return __builtin_convertvector(whole, Bytes); }
#endif

#if DETECTORS_LANES == 8
DETECTORS_INLINE Bits Widen(Halves halves) { return Bits(_mm256_cvtepu16_epi32(__m128i(halves))); }
DETECTORS_INLINE Floats FromFloat16(Halves halves) { return _mm256_cvtph_ps(__m128i(halves)); }
DETECTORS_INLINE Halves ToFloat16(Floats values) { return Halves(_mm256_cvtps_ph(values, 0)); }
#elif DETECTORS_LANES == 4
DETECTORS_INLINE Bits Widen(Halves halves) { return __builtin_convertvector(halves, Bits); }

// The two formats' exponents differ by 112.
DETECTORS_INLINE Floats FromFloat16(Halves halves) {
  const Bits bits = Widen(halves), size = bits & 0x7fff;
  const Bits subnormal = Bits(__builtin_convertvector(Ints(size), Floats) * 0x1p-24f);
  const Bits normal = (size << 13) + (112 << 23), special = size << 13 | 0x7f800000;
  return Floats((size < 0x400 ? subnormal : size < 0x7c00 ? normal : special) | (bits & 0x8000) << 16);
}

DETECTORS_INLINE Halves ToFloat16(Floats values) {
  const Bits bits = Bits(values), size = bits & 0x7fffffff;
  // A float's last place at 0.5 is the subnormals' step, so the addition does the rounding.
  const Bits subnormal = Bits(Floats(size) + 0.5f) - 0x3f000000;
  const Bits normal = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  const Bits special = (Bits(size > 0x7f800000) & 0x200) | 0x7c00;
  return Narrow((size < 113 << 23 ? subnormal : size < 143 << 23 ? normal : special) | (bits >> 16 & 0x8000));
}
#endif

template <Type kType>
DETECTORS_INLINE Floats Load(const Element<kType>* from) {
  if constexpr (kType == Type::kFloat32) return Read<Floats>(from);
  if constexpr (kType == Type::kBfloat16) return Floats(Widen(Read<Halves>(from)) << 16);
  if constexpr (kType == Type::kFloat16) return FromFloat16(Read<Halves>(from));
}

// Rounds to the nearest, and ties to even.
template <Type kType>
DETECTORS_INLINE void Store(Floats values, Element<kType>* to) {
  if constexpr (kType == Type::kFloat32) Write(values, to);
  if constexpr (kType == Type::kFloat16) Write(ToFloat16(values), to);
  if constexpr (kType == Type::kBfloat16) {
    const Bits bits = Bits(values);
    Write(Narrow((values == values ? bits + 0x7fff + (bits >> 16 & 1) : bits | 0x400000) >> 16), to);
  }
}

// These two touch no more than `count` elements.
template <Type kType>
DETECTORS_INLINE Floats Load(const Element<kType>* from, int64_t count) {
  if (__builtin_expect(count >= kLanes, 1)) return Load<kType>(from);
  Element<kType> part[kLanes] = {};
  std::memcpy(part, from, count * sizeof *from);
  return Load<kType>(part);
}

template <Type kType>
DETECTORS_INLINE void Store(Floats values, Element<kType>* to, int64_t count) {
  if (__builtin_expect(count >= kLanes, 1)) return Store<kType>(values, to);
  Element<kType> part[kLanes];
  Store<kType>(values, part);
  std::memcpy(to, part, count * sizeof *to);
}

// Asks for memory that will soon be needed, into the second-level cache.
DETECTORS_INLINE void Prefetch(const void* start, int64_t bytes) {
  for (int64_t offset = 0; offset < bytes; offset += kLine) __builtin_prefetch(static_cast<const char*>(start) + offset, 0, 2);
}
