"""Protobuf classes for Caffe's files, built from the table in caffe_schema.txt, so that no protoc is needed."""

import re
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_FIELD = re.compile(r"(?P<number>\d+) (?P<name>\w+) (?P<type>\w+)(?P<repeated>\[\w*\])?(?: = (?P<default>\S+))?")
_Field = descriptor_pb2.FieldDescriptorProto


def _add_field(message: Any, text: str) -> None:
    parts = _FIELD.fullmatch(text)
    assert parts, text
    field = message.field.add(name=parts["name"], number=int(parts["number"]))
    field.label = _Field.LABEL_REPEATED if parts["repeated"] else _Field.LABEL_OPTIONAL
    if parts["type"].islower():
        field.type = _Field.Type.Value(f"TYPE_{parts['type'].upper()}")
    else:
        field.type_name = parts["type"]
    if parts["repeated"] == "[packed]":
        field.options.packed = True
    if parts["default"]:
        field.default_value = parts["default"]


def _build_pool() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="caffe.proto", package="caffe")
    messages: dict[str, Any] = {}
    table = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").replace("\n    ", " ")
    for kind, name, body in re.findall(r"^(message|enum) ([\w.]+): (.*)$", table, re.MULTILINE):
        if kind == "message":
            messages[name] = file.message_type.add(name=name)
            for field in body.split(", "):
                _add_field(messages[name], field)
        else:
            owner, _, name = name.rpartition(".")
            enum = messages.get(owner, file).enum_type.add(name=name)
            for number, value in map(str.split, body.split(", ")):
                enum.value.add(name=value, number=int(number))
    # A pool of our own, so that pycaffe can be imported in the same process.
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_POOL = _build_pool()


def message_class(name: str) -> Any:
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(f"caffe.{name}"))


BlobProto = message_class("BlobProto")
Datum = message_class("Datum")
LayerParameter = message_class("LayerParameter")
NetParameter = message_class("NetParameter")
NetState = message_class("NetState")
SolverParameter = message_class("SolverParameter")
SolverState = message_class("SolverState")
