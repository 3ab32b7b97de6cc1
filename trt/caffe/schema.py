"""The part of caffe.proto that holds weights. Forks agree on these field numbers, and on few others."""

from trt.importing.schema import message_classes

_MESSAGES = message_classes(
    "caffe",
    {
        "Net": {1: "bytes name", 2: "V1Layer[] layers", 100: "Layer[] layer"},
        "Layer": {1: "bytes name", 2: "bytes type", 7: "Blob[] blobs"},
        "V1Layer": {1: "V0Layer layer", 4: "bytes name", 6: "Blob[] blobs"},
        "V0Layer": {1: "bytes name", 50: "Blob[] blobs"},
        "BlobShape": {1: "int64[] dim"},
        "Blob": {
            1: "int32 num",
            2: "int32 channels",
            3: "int32 height",
            4: "int32 width",
            5: "float[] data",
            7: "BlobShape shape",
            8: "double[] double_data",
            # NVIDIA's Caffe and OpenCV store halves in these two.
            10: "int32 raw_data_type",
            12: "bytes raw_data",
        },
        "PackedBlob": {5: "bytes data", 8: "bytes double_data"},
    },
)
Net = _MESSAGES["Net"]
Blob = _MESSAGES["Blob"]
PackedBlob = _MESSAGES["PackedBlob"]
