"""Declares the fields of XLA's protocol buffers that are read, so that no framework is needed."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {
    "int": _Field.TYPE_INT64,
    "uint": _Field.TYPE_UINT64,
    "text": _Field.TYPE_STRING,
    "bytes": _Field.TYPE_BYTES,
}
_REPEATED = "*"

# Each field has its number and its type. A map is a list of entries with a key and a value.
_MESSAGES = {
    "XSpace": {"planes": (1, "XPlane*"), "errors": (2, "text*"), "warnings": (3, "text*")},
    "XPlane": {
        "name": (2, "text"),
        "lines": (3, "XLine*"),
        "event_metadata": (4, "EventEntry*"),
        "stat_metadata": (5, "StatEntry*"),
    },
    "XLine": {"id": (1, "int"), "name": (2, "text"), "timestamp_ns": (3, "int"), "events": (4, "XEvent*")},
    "XEvent": {
        "metadata_id": (1, "int"),
        "offset_ps": (2, "int"),
        "duration_ps": (3, "int"),
        "stats": (4, "XStat*"),
    },
    "XStat": {
        "metadata_id": (1, "int"),
        "uint64_value": (3, "uint"),
        "int64_value": (4, "int"),
        "str_value": (5, "text"),
        "bytes_value": (6, "bytes"),
        "ref_value": (7, "uint"),
    },
    "EventEntry": {"key": (1, "int"), "value": (2, "XEventMetadata")},
    "XEventMetadata": {"name": (2, "text"), "stats": (5, "XStat*")},
    "StatEntry": {"key": (1, "int"), "value": (2, "XStatMetadata")},
    "XStatMetadata": {"name": (2, "text")},
    "Hlo": {"module": (1, "Module")},
    "Module": {
        "name": (1, "text"),
        "computations": (3, "Computation*"),
        "entry_id": (6, "int"),
        "frame_index": (17, "FrameIndex"),
    },
    "Computation": {
        "name": (1, "text"),
        "instructions": (2, "Instruction*"),
        "id": (5, "int"),
        "root_id": (6, "int"),
    },
    "Instruction": {
        "name": (1, "text"),
        "opcode": (2, "text"),
        "shape": (3, "Shape"),
        "metadata": (7, "OpMetadata"),
        "custom_call_target": (28, "text"),
        "id": (35, "int"),
        "operand_ids": (36, "int*"),
        "called_ids": (38, "int*"),
    },
    "Shape": {"element_type": (2, "int"), "dimensions": (3, "int*"), "tuple_shapes": (4, "Shape*")},
    "OpMetadata": {
        "op_type": (1, "text"),
        "op_name": (2, "text"),
        "source_file": (3, "text"),
        "source_line": (4, "int"),
        "frame_id": (15, "int"),
    },
    "FrameIndex": {
        "files": (1, "text*"),
        "functions": (2, "text*"),
        "locations": (3, "Location*"),
        "frames": (4, "StackFrame*"),
    },
    "Location": {"file_id": (1, "int"), "function_id": (2, "int"), "line": (3, "int")},
    "StackFrame": {"location_id": (1, "int"), "parent_id": (2, "int")},
}


def _pool() -> descriptor_pool.DescriptorPool:
    file = descriptor_pb2.FileDescriptorProto(name="xspace.proto", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, stated_type) in fields.items():
            label = _Field.LABEL_REPEATED if stated_type.endswith(_REPEATED) else _Field.LABEL_OPTIONAL
            field_type = stated_type.removesuffix(_REPEATED)
            if field_type in _SCALARS:
                message.field.add(name=name, number=number, label=label, type=_SCALARS[field_type])
            else:
                message.field.add(
                    name=name, number=number, label=label, type=_Field.TYPE_MESSAGE, type_name=field_type
                )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_POOL = _pool()


def parse(message_name: str, data: bytes) -> Any:
    """Returns a message of one of the types above. It raises protobuf's `DecodeError` for damaged data."""
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(message_name)).FromString(data)
