"""Avro, Protobuf and JSON Schema through Confluent's serializers, behind one interface that takes dicts."""

import base64
import functools
import json
import tempfile
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from confluent_kafka.schema_registry import Schema as ConfluentSchema
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.type import decimal_pb2, variant_pb2
from confluent_kafka.schema_registry.confluent.types import decimal_pb2 as old_decimal_pb2
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, json_format, message_factory
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import Message
from google.type import money_pb2
from grpc_tools import protoc
from registry import Registry

# The default strategy asks for associations, which only Confluent's own registry has.
TOPIC_STRATEGY = {"subject.name.strategy.type": "TOPIC"}


@dataclass(frozen=True)
class Schema:
    format: "Format"
    # The record's full name.
    name: str
    text: str
    imports: tuple["Schema", ...] = ()

    @property
    def file(self) -> str:
        name = self.name.lower()
        return (name.replace(".", "/") if self.format is PROTOBUF else name) + self.format.suffix

    def save(self, folder: Path) -> str:
        """Writes it and its imports, and returns its file's name."""
        for each in self.imports:
            each.save(folder)
        path = folder / self.file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.text)
        return self.file

    def register(self, registry: Registry, subject: str, as_text: bool = False) -> dict[str, Any]:
        """Each import goes under its own name. `as_text` posts Protobuf as a real registry returns it."""
        references = []
        for each in self.imports:
            name = each.name if self.format is AVRO else each.file
            version = each.register(registry, name, as_text)["version"]
            references.append({"name": name, "subject": name, "version": version})
        text = self.text if as_text else self.format.posted(self)
        return registry.register(subject, {"schemaType": self.format.type, "schema": text, "references": references})


# A field is of one of the types int, str and bool, or of another record.
Fields = dict[str, type | Schema]


class Format(ABC):
    name: str
    type: str
    suffix: str

    def record(self, name: str, /, **fields: Any) -> Schema:
        imports = tuple(each for each in fields.values() if isinstance(each, Schema))
        return Schema(self, f"shop.{name}", self.text(name, fields), imports)

    def posted(self, schema: Schema) -> str:
        return schema.text

    @abstractmethod
    def text(self, name: str, fields: Fields) -> str: ...

    @abstractmethod
    def write(
        self,
        client: SchemaRegistryClient,
        schema: Schema,
        registered: ConfluentSchema,
        value: Any,
        context: SerializationContext,
        options: dict[str, Any],
    ) -> bytes: ...

    @abstractmethod
    def read(self, client: SchemaRegistryClient, schema: Schema, data: bytes, context: SerializationContext) -> Any: ...


class Avro(Format):
    name, type, suffix = "avro", "AVRO", ".avsc"

    def text(self, name, fields):
        def field(name, kind):
            if isinstance(kind, Schema):
                return {"name": name, "type": kind.name}
            return {"name": name, "type": {int: "int", str: "string", bool: "boolean"}[kind], "default": kind()}

        return self.of_fields(name, [field(*each) for each in fields.items()]).text

    def of_fields(self, name: str, fields: list[dict[str, Any]]) -> Schema:
        text = json.dumps({"type": "record", "namespace": "shop", "name": name, "fields": fields})
        return Schema(self, f"shop.{name}", text)

    def write(self, client, schema, registered, value, context, options):
        return AvroSerializer(client, registered, conf=options)(value, context)

    def read(self, client, schema, data, context):
        return AvroDeserializer(client, conf=TOPIC_STRATEGY)(data, context)


class JsonSchema(Format):
    name, type, suffix = "json", "JSON", ".json"

    def text(self, name, fields):
        def field(kind):
            if isinstance(kind, Schema):
                return {"$ref": kind.file}
            return {"type": {int: "integer", str: "string", bool: "boolean"}[kind]}

        properties = {name: field(kind) for name, kind in fields.items()}
        schema = {"title": f"shop.{name}", "type": "object", "properties": properties, "additionalProperties": False}
        return json.dumps(schema)

    def write(self, client, schema, registered, value, context, options):
        return JSONSerializer(registered, client, conf=options)(value, context)

    def read(self, client, schema, data, context):
        return JSONDeserializer(None, schema_registry_client=client, conf=TOPIC_STRATEGY)(data, context)


class Protobuf(Format):
    name, type, suffix = "protobuf", "PROTOBUF", ".proto"

    def text(self, name, fields):
        def field(number, name, kind):
            type_name = kind.name if isinstance(kind, Schema) else {int: "int32", str: "string", bool: "bool"}[kind]
            return f"{type_name} {name} = {number};"

        imports = "".join(f'import "{kind.file}"; ' for kind in fields.values() if isinstance(kind, Schema))
        body = " ".join(field(number, *each) for number, each in enumerate(fields.items(), 1))
        return self.of_body(name, f"{imports}message {name} {{ {body} }}").text

    def of_body(self, name: str, body: str, *imports: Schema) -> Schema:
        return Schema(self, f"shop.{name}", f'syntax = "proto3"; package shop; {body}', imports)

    def posted(self, schema):
        return base64.b64encode(message_class(schema).DESCRIPTOR.file.serialized_pb).decode()

    def write(self, client, schema, registered, value, context, options):
        message = value if isinstance(value, Message) else message_class(schema)(**value)
        return ProtobufSerializer(type(message), client, options)(message, context)

    def read(self, client, schema, data, context):
        message = ProtobufDeserializer(message_class(schema), TOPIC_STRATEGY, client)(data, context)
        return to_dict(message)


def to_dict(message: Message) -> dict[str, Any]:
    return json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


@functools.cache
def message_class(schema: Schema) -> type[Message]:
    """Compiles it with Google's protoc, into a pool of its own."""
    # Confluent's package has its files only in compiled form.
    compiled = (descriptor_pb2, meta_pb2, decimal_pb2, old_decimal_pb2, variant_pb2)
    known = [descriptor_pb2.FileDescriptorProto.FromString(each.DESCRIPTOR.serialized_pb) for each in compiled]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "in").write_bytes(descriptor_pb2.FileDescriptorSet(file=known).SerializeToString())
        roots = [folder, Path(protoc.__file__).with_name("_proto"), Path(money_pb2.__file__).parents[2]]
        flags = [f"--descriptor_set_in={folder / 'in'}", f"--descriptor_set_out={folder / 'out'}", "--include_imports"]
        if protoc.main(["protoc", *(f"-I{root}" for root in roots), *flags, schema.save(folder)]):
            raise ValueError(f"protoc refuses {schema.text}")
        files = descriptor_pb2.FileDescriptorSet.FromString((folder / "out").read_bytes()).file
    pool = DescriptorPool()
    for file in files:
        pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(schema.name))


AVRO, PROTOBUF, JSON = FORMATS = Avro(), Protobuf(), JsonSchema()
