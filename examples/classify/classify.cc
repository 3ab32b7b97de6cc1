// Prints a classifier's best classes for raw pixels of its input's size:
//
//   ffmpeg -i cat.jpg -s 224x224 -pix_fmt rgb24 -f rawvideo - | classify mobilenet.tflite [usb:0]

#include <iostream>
#include <iterator>

#include "edgetpu/cpp/classification_engine.h"

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3) {
    std::cerr << "usage: classify MODEL.tflite [DEVICE] < PIXELS\n";
    return 2;
  }
  coral::ClassificationEngine engine(argv[1], argc == 3 ? argv[2] : "");
  const std::vector<uint8_t> pixels(std::istreambuf_iterator<char>(std::cin), {});
  const auto best = engine.ClassifyWithInputTensor(pixels, /*threshold=*/0.1, /*top_k=*/3);
  if (!best.ok()) {
    std::cerr << best.status() << "\n";
    return 1;
  }
  for (const auto& [id, score] : *best) std::cout << id << " " << score << "\n";
  std::cerr << engine.get_inference_time() << " ms on " << engine.device_path() << "\n";
}
