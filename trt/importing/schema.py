"""Protobuf message classes from short tables, so that nothing is generated or compiled."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {
    "bool": _Field.TYPE_BOOL,
    "bytes": _Field.TYPE_BYTES,
    "double": _Field.TYPE_DOUBLE,
    "float": _Field.TYPE_FLOAT,
    "int32": _Field.TYPE_INT32,
    "int64": _Field.TYPE_INT64,
}


def message_classes(package: str, messages: Mapping[str, Mapping[int, str]]) -> dict[str, Any]:
    """Each message maps field numbers to "TYPE NAME". `TYPE[]` is repeated, and numbers are written packed.

    Text is declared as bytes, because protobuf's implementations disagree about invalid UTF-8.
    """
    file = descriptor_pb2.FileDescriptorProto(name=f"{package}.proto", package=package, syntax="proto2")
    for message_name, fields in messages.items():
        message = file.message_type.add(name=message_name)
        for number, declaration in fields.items():
            declared_type, name = declaration.split()
            element = declared_type.removesuffix("[]")
            repeated = element != declared_type
            label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            field.type = _SCALARS.get(element, _Field.TYPE_MESSAGE)
            if element not in _SCALARS:
                field.type_name = f".{package}.{element}"
            elif repeated and element != "bytes":
                field.options.packed = True
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{package}.{name}"))
        for name in messages
    }


def text(field: bytes) -> str:
    return field.decode(errors="replace")
