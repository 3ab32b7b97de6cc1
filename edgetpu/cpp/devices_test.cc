#include "edgetpu/cpp/devices.h"

#include "edgetpu/cpp/basic_engine.h"
#include "edgetpu/fixtures/stand_in.h"
#include "gmock/gmock.h"

namespace coral {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

constexpr char kModel[] = "edgetpu/fixtures/data/on_edgetpu.tflite";

// The place in the list, from 1, of the stand-in device that ran the model.
int RanOn(BasicEngine&& engine) {
  const StatusOr<Outputs> outputs = engine.RunInference(std::vector<uint8_t>(8 * 12 * 3));
  EXPECT_TRUE(outputs.ok()) << outputs.status();
  return outputs.ok() ? (*outputs)[0][0] * 256 : 0;
}

TEST(Devices, AreListedByBusAndChosenInEveryForm) {
  const StandIn library("sound", "upp");
  EXPECT_THAT(*ListEdgeTpus(), ElementsAre(FieldsAre("usb:0", "/stand-in/0", 0), FieldsAre("pci:0", "/stand-in/1", 0),
                                           FieldsAre("pci:1", "/stand-in/2", 0)));
  const std::pair<const char*, int> choices[] = {{"", 1},   {"usb:0", 1}, {"PCI:1", 3},
                                                 {"pci", 2}, {":2", 3},    {"/stand-in/1", 2}};
  for (const auto& [wanted, place] : choices) EXPECT_EQ(RanOn(BasicEngine(kModel, wanted)), place) << wanted;
  EXPECT_THAT(BasicEngine(kModel, "usb:1").status().message(), HasSubstr("Choose from usb:0, pci:0, pci:1"));
}

TEST(Devices, AreSpreadOverSharedAndGivenBack) {
  const StandIn library("sound", "up");
  BasicEngine first(kModel);
  {
    BasicEngine second(kModel), sharing(kModel, second.device_path()), fourth(kModel);
    EXPECT_THAT((std::vector{first.device_path(), second.device_path(), sharing.device_path(), fourth.device_path()}),
                ElementsAre("usb:0", "pci:0", "pci:0", "usb:0"));
    EXPECT_EQ(RanOn(std::move(second)) + RanOn(std::move(sharing)), 4);
    EXPECT_EQ(ListEdgeTpus()->back().engines, 2);
  }
  EXPECT_EQ(ListEdgeTpus()->back().engines, 0);
  EXPECT_EQ(RanOn(std::move(first)), 1);
}

TEST(Devices, ThatAreMissingSayWhatToInstall) {
  for (const auto& [kind, devices, advice] : {std::tuple{"absent", "u", "Install a libedgetpu"},
                                              {"sound", "", "gasket-dkms"},
                                              {"sound", "b", "other process"}}) {
    const StandIn library(kind, devices);
    const Status status = BasicEngine(kModel).status();
    EXPECT_EQ(status.code(), StatusCode::kUnavailable);
    EXPECT_THAT(status.message(), AllOf(HasSubstr("on_edgetpu.tflite needs an Edge TPU"), HasSubstr(advice)));
  }
}

TEST(Devices, ALibraryForAnotherRuntimeIsAnErrorAndNoCrash) {
  for (const char* kind : {"old", "old_registration"}) {
    const StandIn library(kind, "u");
    const Status status = BasicEngine(kModel).status();
    EXPECT_EQ(status.code(), StatusCode::kMismatch) << status;
    EXPECT_THAT(status.message(), HasSubstr("TensorFlow 2.14 or later"));
    EXPECT_EQ(ListEdgeTpus()->front().engines, 0);
  }
}

TEST(Devices, AreNeverSwappedForTheCpuOrTheOtherWay) {
  const StandIn library("sound", "u");
  EXPECT_THAT(BasicEngine("edgetpu/fixtures/data/colours_uint8.tflite", "usb:0").status().message(),
              HasSubstr("Run edgetpu_compiler"));
  EXPECT_THAT(BasicEngine(kModel, "cpu").status().message(), HasSubstr("that it was compiled from"));
}

}  // namespace
}  // namespace coral
