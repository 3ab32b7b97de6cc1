"""The part of uff.proto that a graph needs. Its maps are declared as the lists of entries that they are."""

from trt.importing.schema import message_classes

MetaGraph = message_classes(
    "uff",
    {
        "MetaGraph": {1: "int64 version", 4: "Graph[] graphs", 5: "Entry[] referenced_data"},
        "Graph": {1: "bytes id", 2: "Node[] nodes"},
        "Node": {1: "bytes id", 2: "bytes[] inputs", 3: "bytes operation", 4: "Entry[] fields"},
        "Entry": {1: "bytes key", 2: "Data value"},
        "Data": {
            1: "bytes s",
            3: "double d",
            5: "bool b",
            7: "int64 i",
            8: "Integers i_list",
            9: "bytes blob",
            100: "bytes ref",
            101: "int32 dtype",
            104: "OrdersList dim_orders_list",
        },
        "Integers": {1: "int64[] val"},
        "OrdersList": {1: "Orders[] val"},
        "Orders": {1: "Order[] orders"},
        "Order": {1: "int32 key", 2: "Integers value"},
    },
)["MetaGraph"]

DTYPES = {0x10008: "<i1", 0x10010: "<i2", 0x10020: "<i4", 0x10040: "<i8", 0x20010: "<f2", 0x20020: "<f4"}
# In an order, this follows the first spatial axis and stands for the others.
INCREMENT = 2**31 - 1
