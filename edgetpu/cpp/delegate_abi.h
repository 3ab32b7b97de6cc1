// The structures that pass between TFLite and a delegate, as TensorFlow 2.14 and later lay them out.

#ifndef EDGETPU_CPP_DELEGATE_ABI_H_
#define EDGETPU_CPP_DELEGATE_ABI_H_

#include <cstddef>
#include <cstdint>

namespace coral::abi {

struct Context;
struct Tensor;
struct Node;

struct IntArray {
  int size;
  int first;
};

struct Delegate {
  void* data;
  int (*prepare)(Context*, Delegate*);
  void* buffer_handle_functions[3];
  int64_t flags;
  // Older releases end before this.
  void* opaque_builder;
};

struct Registration {
  void* (*init)(Context*, const char*, size_t);
  void (*free)(Context*, void*);
  int (*prepare)(Context*, Node*);
  int (*invoke)(Context*, Node*);
  void* profiling_string;
  int32_t builtin_code;
  const char* custom_name;
  int version;
  // Older releases lack some or all of these.
  void* external;
  void* async_kernel;
  uint64_t inplace_operator;
};

// It goes on beyond these.
struct Context {
  size_t tensors_size;
  int (*get_execution_plan)(Context*, IntArray**);
  Tensor* tensors;
  void* implementation;
  void* resize_tensor;
  void (*report_error)(Context*, const char*, ...);
  void* add_tensors;
  int (*get_node_and_registration)(Context*, int, Node**, Registration**);
  int (*replace_nodes)(Context*, Registration, const IntArray*, Delegate*);
  int recommended_threads;
  void* get_external_context;
  void (*set_external_context)(Context*, int, void*);
};

}  // namespace coral::abi

#endif  // EDGETPU_CPP_DELEGATE_ABI_H_
