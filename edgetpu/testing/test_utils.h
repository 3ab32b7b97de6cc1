// The whole kit.

#ifndef EDGETPU_TESTING_TEST_UTILS_H_
#define EDGETPU_TESTING_TEST_UTILS_H_

#include "edgetpu/testing/images.h"
#include "edgetpu/testing/model_benchmarks.h"
#include "edgetpu/testing/model_checks.h"
#include "edgetpu/testing/test_data.h"

#endif  // EDGETPU_TESTING_TEST_UTILS_H_
