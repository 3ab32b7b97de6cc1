// grid_app.py in C++, for binary PPM files of 64 by 64 pixels. Usage: grid_app IMAGES OUT [SHIFT [BACKWARDS]]

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <string>
#include <vector>

int main(int argc, char** argv) {
  if (argc < 3) return 64;
  constexpr int kSide = 64, kCell = 16, kCells = kSide / kCell;
  const double shift = argc > 3 ? std::atof(argv[3]) : 0;
  std::ofstream out(argv[2]);
  const char* separator = "";
  out << "[";
  for (const auto& entry : std::filesystem::directory_iterator(argv[1])) {
    std::ifstream file(entry.path(), std::ios::binary);
    std::string magic;
    int width = 0, height = 0, most = 0;
    std::vector<unsigned char> pixels(kSide * kSide * 3);
    file >> magic >> width >> height >> most;
    file.ignore().read(reinterpret_cast<char*>(pixels.data()), pixels.size());
    if (!file || magic != "P6" || width != kSide || height != kSide) {
      std::cerr << "cannot read " << entry.path().filename() << "\n";
      return 3;
    }
    if (argc > 4) std::reverse(pixels.begin(), pixels.end());
    if (const char* folder = std::getenv("SAMESIGHT_TENSORS")) {
      std::ofstream(std::string(folder) + "/input.1x64x64x3.u8", std::ios::binary)
          .write(reinterpret_cast<const char*>(pixels.data()), pixels.size());
    }
    std::vector<double> scores(kCells * kCells);
    for (int at = 0; at < kSide * kSide * 3; ++at) {
      const int x = at / 3 % kSide, y = at / 3 / kSide;
      scores[y / kCell * kCells + x / kCell] += pixels[at] / (255.0 * kCell * kCell * 3);
    }
    for (int cell = 0; cell < kCells * kCells; ++cell) {
      const double move = 1 + scores[cell] + shift;
      out << separator << "{\"image_id\": " << std::quoted(entry.path().filename().string())
          << ", \"category_id\": " << cell % 3 << ", \"score\": " << scores[cell] << ", \"bbox\": ["
          << cell % kCells * kCell + move << ", " << cell / kCells * kCell + move << ", 12, 12]}";
      separator = ",\n";
    }
  }
  out << "]\n";
}
