// The factors of AVX512-BF16's products: two bf16 values in the place of each float, with the first in the low half.
//
// Its instructions round to the nearest, and the even one of two, and take subnormal numbers for zero. They are
// assembly so that one target serves the processors with and without them.
struct Pairs {
  static constexpr bool kArePairs = true;

  static __m512 AddProducts(__m512 sums, __m512 inputs, __m512 weights) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
    return sums;
  }

  // The values of `first` and then of `second`, in order.
  static __m512 OfNeighbours(__m512 first, __m512 second) { return __m512(_mm512_inserti64x4(_mm512_castsi256_si512(Rounded(first)), Rounded(second), 1)); }

  // In each lane, that lane of `first` and of `second`.
  static __m512 OfLanes(__m512 first, __m512 second) {
    const __v16su lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return __m512(_mm512_permutexvar_epi16(__m512i(lanes | (lanes + 16) << 16), __m512i(OfNeighbours(first, second))));
  }

 private:
  // vcvtne2ps2bf16 rounds two vectors at once, but could not be tested: Bochs 3.0 reads the second beyond its end.
  static __m256i Rounded(__m512 values) {
    __m256i halves;
    asm("vcvtneps2bf16 %1, %0" : "=v"(halves) : "v"(values));
    return halves;
  }
};
