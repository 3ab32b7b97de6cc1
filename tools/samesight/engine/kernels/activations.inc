// Activations, applied in place to scratch memory.

// Vectors that go through each instruction together, since one alone would wait for its own last result.
constexpr int kBundle = 3;
constexpr int64_t kBundleFloats = kBundle * kLanes;

struct Bundle {
  Floats part[kBundle];
};

#define SAMESIGHT_EACH(expression) \
  Bundle result;                   \
  SAMESIGHT_UNROLL for (int i = 0; i < kBundle; ++i) result.part[i] = expression; \
  return result

#define SAMESIGHT_OPERATOR(sign)                                                                                            \
  SAMESIGHT_INLINE Bundle operator sign(const Bundle& a, const Bundle& b) { SAMESIGHT_EACH(a.part[i] sign b.part[i]); } \
  SAMESIGHT_INLINE Bundle operator sign(const Bundle& a, float b) { SAMESIGHT_EACH(a.part[i] sign b); }                 \
  SAMESIGHT_INLINE Bundle operator sign(float a, const Bundle& b) { SAMESIGHT_EACH(a sign b.part[i]); }

SAMESIGHT_OPERATOR(+)
SAMESIGHT_OPERATOR(-)
SAMESIGHT_OPERATOR(*)
SAMESIGHT_OPERATOR(/)

SAMESIGHT_INLINE Bundle Clip(const Bundle& x, float low, float high) { SAMESIGHT_EACH(AtMost(AtLeast(x.part[i], Splat(low)), Splat(high))); }
SAMESIGHT_INLINE Bundle Magnitude(const Bundle& x) { SAMESIGHT_EACH(Floats(Bits(x.part[i]) & 0x7fffffff)); }
SAMESIGHT_INLINE Bundle AsExponent(const Bundle& x) { SAMESIGHT_EACH(Floats(Bits(x.part[i]) << 23)); }
SAMESIGHT_INLINE Bundle ZeroForNan(const Bundle& x) { SAMESIGHT_EACH(x.part[i] == x.part[i] ? x.part[i] : Floats{}); }
SAMESIGHT_INLINE Bundle ToBf16(const Bundle& x) {
  SAMESIGHT_EACH(x.part[i] == x.part[i] ? Floats((Bits(x.part[i]) + 0x7fff + (Bits(x.part[i]) >> 16 & 1)) & 0xffff0000) : x.part[i]);
}
SAMESIGHT_INLINE Bundle IfBelow(const Bundle& x, float limit, const Bundle& then, const Bundle& otherwise) {
  SAMESIGHT_EACH(x.part[i] < limit ? then.part[i] : otherwise.part[i]);
}

constexpr float kLog2E = 1.44269504f;
// Adding this rounds to a whole number, and leaves it as a biased exponent in the lowest bits.
constexpr float kRounder = 0x1.8p23f + 127;

// The minimax polynomial for 2^x between -0.5 and 0.5, which is off by a share of 1e-7 at most.
SAMESIGHT_INLINE Bundle FractionalPower(const Bundle& x) {
  return ((((x * 1.32647271e-3f + 9.67151286e-3f) * x + 5.55073375e-2f) * x + 0.240222421f) * x + 0.693146978f) * x + 1.f;
}

SAMESIGHT_INLINE Bundle Exp2(const Bundle& unbounded) {
  const Bundle x = Clip(unbounded, -127, 128), rounded = x + kRounder;
  return FractionalPower(x - (rounded - kRounder)) * AsExponent(rounded);
}

// Unlike Exp2 of a product, it keeps its digits far from zero. It is 0 below -87.7, and infinite above 88.4.
SAMESIGHT_INLINE Bundle Exp(const Bundle& unbounded) {
  const Bundle x = Clip(unbounded, -88, 89), rounded = x * kLog2E + kRounder, n = rounded - kRounder;
  return FractionalPower((x - n * 0.693359375f + n * 2.12194440e-4f) * kLog2E) * AsExponent(rounded);
}

// With the tail of the normal distribution from formula 7.1.26 of Abramowitz and Stegun.
SAMESIGHT_INLINE Bundle Gelu(const Bundle& x) {
  const Bundle t = 1.f / (Magnitude(x) * (0.3275911f * 0.70710678f) + 1.f);
  const Bundle series = ((((t * 1.061405429f - 1.453152027f) * t + 1.421413741f) * t - 0.284496736f) * t + 0.254829592f) * t;
  const Bundle tail = series * 0.5f * Exp2(x * x * (-0.5f * kLog2E));
  return x * IfBelow(x, 0, tail, 1.f - tail);
}

// Near zero the quotient cancels, and a series takes its place.
SAMESIGHT_INLINE Bundle Tanh(const Bundle& x) {
  const Bundle square = x * x, series = (((square * (-17.f / 315) + 2.f / 15) * square - 1.f / 3) * square + 1.f) * x;
  return IfBelow(square, 0.04f, series, 1.f - 2.f / (Exp2(x * (2 * kLog2E)) + 1.f));
}

SAMESIGHT_INLINE Bundle Mish(const Bundle& x) {
  const Bundle power = Exp(Clip(x, -kInfinity, 20)), product = power * (power + 2.f);
  return x * (product / (product + 2.f));
}

template <Function kFunction>
void ActivateAll(float alpha, float beta, float* values, int64_t count) {
  for (float* const end = values + count; values < end; values += kBundleFloats) {
    Bundle x;
    SAMESIGHT_UNROLL
    for (int i = 0; i < kBundle; ++i) x.part[i] = Load(values + i * kLanes);
    if constexpr (kFunction == Function::kClip) x = Clip(x, alpha, beta);
    if constexpr (kFunction == Function::kLeakyRelu) x = IfBelow(x, 0, x * alpha, x);
    if constexpr (kFunction == Function::kSigmoid) x = 1.f / (Exp2(x * -kLog2E) + 1.f);
    if constexpr (kFunction == Function::kSwish) x = x / (Exp2(x * (-alpha * kLog2E)) + 1.f);
    if constexpr (kFunction == Function::kHardSigmoid) x = Clip(x * alpha + beta, 0, 1);
    if constexpr (kFunction == Function::kHardSwish) x = x * Clip(x * alpha + beta, 0, 1);
    if constexpr (kFunction == Function::kGelu) x = Gelu(x);
    if constexpr (kFunction == Function::kGeluByTanh) x = x / (Exp2(x * (x * x * 0.044715f + 1.f) * (-2 * 0.79788456f * kLog2E)) + 1.f);
    if constexpr (kFunction == Function::kTanh) x = Tanh(x);
    if constexpr (kFunction == Function::kMish) x = Mish(x);
    if constexpr (kFunction == Function::kExp) x = Exp(x);
    if constexpr (kFunction == Function::kZeroForNan) x = ZeroForNan(x);
    if constexpr (kFunction == Function::kToBf16) x = ToBf16(x);
    SAMESIGHT_UNROLL
    for (int i = 0; i < kBundle; ++i) Store(x.part[i], values + i * kLanes);
  }
}

// It overwrites up to a bundle beyond `count`.
SAMESIGHT_INLINE void Activate(const Activation& activation, float* values, int64_t count) {
#define SAMESIGHT_CASE(name) case Function::name: return ActivateAll<Function::name>(activation.alpha, activation.beta, values, count)
  switch (activation.function) {
    case Function::kIdentity: return;
    SAMESIGHT_CASE(kClip);
    SAMESIGHT_CASE(kLeakyRelu);
    SAMESIGHT_CASE(kSigmoid);
    SAMESIGHT_CASE(kSwish);
    SAMESIGHT_CASE(kHardSigmoid);
    SAMESIGHT_CASE(kHardSwish);
    SAMESIGHT_CASE(kGelu);
    SAMESIGHT_CASE(kGeluByTanh);
    SAMESIGHT_CASE(kTanh);
    SAMESIGHT_CASE(kMish);
    SAMESIGHT_CASE(kExp);
    SAMESIGHT_CASE(kZeroForNan);
    SAMESIGHT_CASE(kToBf16);
    case Function::kSqrt:
      for (int64_t i = 0; i < count; ++i) values[i] = __builtin_sqrtf(values[i]);
  }
}
