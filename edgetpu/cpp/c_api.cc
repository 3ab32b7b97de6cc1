// What edgetpu/runtimes/binding.py calls. A function that returns an int gives a StatusCode.


#include "edgetpu/cpp/basic_engine.h"
#include "edgetpu/cpp/delegate.h"
#include "edgetpu/cpp/devices.h"
#include "edgetpu/cpp/model_file.h"
#include "edgetpu/cpp/resize.h"

using coral::BasicEngine;
using coral::Status;

namespace {

thread_local std::string last_error;

template <typename Call>
int Reported(Call call) {
  Status status;
  try {
    status = call();
  } catch (const std::exception& error) {
    status = Status(coral::StatusCode::kRunFailed, error.what(), ". Check the model and the free memory.");
  }
  last_error = status.message();
  return int(status.code());
}

}  // namespace

extern "C" {

const char* coral_last_error() { return last_error.c_str(); }

// `take` gets the bytes that the engines run, if they mend its filters.
int coral_check_file(const char* path, bool* for_edgetpu, bool* may_compute_shapes,
                     void (*take)(const char* bytes, size_t size)) {
  return Reported([&] {
    const auto file = coral::ReadModelFile(path);
    *for_edgetpu = file->for_edgetpu;
    *may_compute_shapes = file->may_compute_shapes;
    if (file.ok() && file->misread_filters) take(file->bytes.data(), file->bytes.size());
    return file.status();
  });
}

int coral_open(const char* path, const char* device, int threads, BasicEngine** opened) {
  return Reported([&] {
    auto engine = std::make_unique<BasicEngine>(path, device, threads);
    const Status status = engine->status();
    if (status.ok()) *opened = engine.release();
    return status;
  });
}

void coral_close(BasicEngine* engine) { delete engine; }

const char* coral_device(const BasicEngine* engine) { return engine->device_path().c_str(); }

void coral_describe(const BasicEngine* engine,
                    void (*each)(bool output, const char* name, const char* type, const int* shape, int rank,
                                 float scale, int zero_point)) {
  for (const bool output : {false, true}) {
    for (const coral::TensorInfo& tensor : output ? engine->outputs() : engine->inputs()) {
      each(output, tensor.name.c_str(), NameOf(tensor.type), tensor.shape.data(), tensor.shape.size(), tensor.scale,
           tensor.zero_point);
    }
  }
}

// Each input has its tensor's type and size. The outputs follow each other in `joined`.
int coral_run(BasicEngine* engine, const void* const* inputs, float* joined) {
  return Reported([&] {
    std::vector<coral::InputView> views;
    for (const coral::TensorInfo& tensor : engine->inputs()) views.emplace_back(*inputs++, tensor.size(), tensor.type);
    std::vector<float*> destinations;
    for (const coral::TensorInfo& tensor : engine->outputs()) {
      destinations.push_back(std::exchange(joined, joined + tensor.size()));
    }
    return engine->RunInferenceInto(views, destinations.data());
  });
}

int coral_reset(BasicEngine* engine) {
  return Reported([&] { return engine->ResetState(); });
}

int coral_list_devices(void (*each)(const char* name, const char* path, int engines)) {
  return Reported([&] {
    const auto devices = coral::ListEdgeTpus();
    for (const coral::EdgeTpu& device : *devices) each(device.name.c_str(), device.path.c_str(), device.engines);
    return devices.status();
  });
}

int coral_probe(const char* device) {
  return Reported([&] {
    const auto delegate = coral::EdgeTpuDelegate::Open(device);
    return delegate.ok() ? (*delegate)->Probe() : delegate.status();
  });
}

using Claim = std::shared_ptr<const coral::EdgeTpu>;

int coral_claim(const char* wanted, Claim** claim, const char** name) {
  return Reported([&] {
    const auto claimed = coral::ClaimEdgeTpu(wanted);
    if (claimed.ok()) *name = (**(*claim = new Claim(*claimed))).name.c_str();
    return claimed.status();
  });
}

void coral_release(Claim* claim) { delete claim; }

int coral_resize(const uint8_t* pixels, const coral::ImageDims* from, uint8_t* resized, const coral::ImageDims* to) {
  return Reported([&] {
    coral::ResizeBilinear(pixels, *from, resized, *to);
    return Status();
  });
}

}  // extern "C"
