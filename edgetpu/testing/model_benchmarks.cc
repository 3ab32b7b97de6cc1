#include "edgetpu/testing/model_benchmarks.h"

#include "edgetpu/cpp/model_file.h"
#include "edgetpu/testing/random_inputs.h"

namespace coral {

void BenchmarkModelOnEdgeTpu(const std::string& model_path, benchmark::State& state) {
  BenchmarkModelsOnEdgeTpu({model_path}, state);
}

void BenchmarkModelsOnEdgeTpu(const std::vector<std::string>& model_paths, benchmark::State& state) {
  if (model_paths.empty()) return state.SkipWithError("there is no model to time.");
  std::vector<BasicEngine> engines;
  std::vector<RandomInputs> inputs;
  std::string device;
  for (const std::string& path : model_paths) {
    BasicEngine& engine = engines.emplace_back(path, ReadModelFile(path)->for_edgetpu ? device : "");
    if (!engine.status().ok()) return state.SkipWithError(engine.status().message());
    if (engine.device_path() != "cpu") device = engine.device_path();
    inputs.emplace_back(engine);
  }
  state.SetLabel(device.empty() ? "cpu" : device);
  for ([[maybe_unused]] auto iteration : state) {
    for (size_t index = 0; index < engines.size(); ++index) {
      const Status status = engines[index].RunInferenceWithInputs(inputs[index].views()).status();
      if (!status.ok()) return state.SkipWithError(status.message());
    }
  }
}

}  // namespace coral
