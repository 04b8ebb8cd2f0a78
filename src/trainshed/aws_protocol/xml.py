"""Converts XML documents to and from parameters, as a model describes them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.sax import ContentHandler, SAXParseException

from defusedxml.expatreader import DefusedExpatParser

from trainshed.aws_protocol.errors import WireError, WireErrorKind
from trainshed.aws_protocol.payload import MAX_NESTING, nested_too_deeply
from trainshed.aws_protocol.scalars import from_text, to_text
from trainshed.aws_protocol.service_models import ServiceModel, Shape, ShapeMember

DECLARATION = b'<?xml version="1.0" encoding="UTF-8"?>\n'
MAX_ELEMENTS = 100_000

_ILLEGAL = "\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff"
_ILLEGAL_CHARACTER = re.compile(f"[{_ILLEGAL}]")
_NEEDS_ESCAPE = re.compile(f'[&<>"\r{_ILLEGAL}]')
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}


def read_document(model: ServiceModel, member: ShapeMember, document: bytes) -> Any:
    # Namespaces stay unresolved, or a long URI would be copied into every name that it covers.
    parser, builder = DefusedExpatParser(namespaceHandling=0, forbid_dtd=True), _BoundedBuilder()
    parser.setContentHandler(builder)
    try:
        parser.feed(document)
        parser.close()
    except SAXParseException as error:
        raise malformed(f"{error.getMessage()} on line {error.getLineNumber()}") from None
    except (ValueError, LookupError) as error:
        raise malformed(str(error)) from None
    return _read(model, model.shape(member), builder.tree.close())


def malformed(why: str) -> WireError:
    return WireError(
        WireErrorKind.MALFORMED_BODY,
        "The XML you provided was not well-formed or did not validate against our published "
        f"schema: {why}",
    )


def write_members(model: ServiceModel, shape: Shape, values: Mapping[str, Any]) -> str:
    """Writes the elements of a structure, without the members that travel in headers."""
    pieces: list[str] = []
    for name, value in values.items():
        member = shape.members[name]
        if value is not None and member.location is None:
            pieces += _write(model, member, member.location_name or name, value)
    return "".join(pieces)


def element(tag: str, content: str, namespace: str | None = None) -> str:
    opening = f'{tag} xmlns="{namespace}"' if namespace else tag
    return f"<{opening}>{content}</{tag}>"


def text_elements(texts: Mapping[str, str]) -> str:
    """Writes an error's fields as elements that parse whatever text they quote."""
    return "".join(element(tag, escape(legible(text))) for tag, text in texts.items())


def legible(text: str) -> str:
    """Replaces each character that XML 1.0 can't carry with U+FFFD."""
    return _ILLEGAL_CHARACTER.sub("\ufffd", text)


def escape(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda found: _ENTITIES.get(found[0], f"&#{ord(found[0])};"), text)


def _write(model: ServiceModel, member: ShapeMember, tag: str, value: Any) -> Iterator[str]:
    shape = model.shape(member)
    if shape.type == "structure":
        yield element(tag, write_members(model, shape, value))
    elif shape.type == "list":
        flattened = shape.flattened or member.flattened
        item_tag = tag if flattened else shape.member.location_name or "member"
        items = "".join(
            piece for item in value for piece in _write(model, shape.member, item_tag, item)
        )
        yield items if flattened else element(tag, items)
    elif shape.type == "map":
        yield f"<{tag}>"
        for key, item in value.items():
            yield "<entry>"
            yield from _write(model, shape.key, shape.key.location_name or "key", key)
            yield from _write(model, shape.value, shape.value.location_name or "value", item)
            yield "</entry>"
        yield f"</{tag}>"
    else:
        yield element(tag, escape(to_text(shape, value)))


def _read(model: ServiceModel, shape: Shape, node: Element) -> Any:
    if shape.type == "structure":
        return _read_structure(model, shape, node)
    if shape.type == "list":
        return [_read(model, model.shape(shape.member), child) for child in node]
    try:
        if len(node):
            raise ValueError(node)
        return from_text(shape, node.text or "")
    except ValueError:
        raise malformed(f"{node.tag} is not a valid {shape.type}") from None


def _read_structure(model: ServiceModel, shape: Shape, node: Element) -> dict[str, Any]:
    names = {member.location_name or name: name for name, member in shape.members.items()}
    values: dict[str, Any] = {}
    for child in node:
        if child.tag not in names:
            raise malformed(f"{node.tag} cannot contain {child.tag}")
        name = names[child.tag]
        member = shape.members[name]
        inner = model.shape(member)
        if inner.type == "list" and (inner.flattened or member.flattened):
            values.setdefault(name, []).append(_read(model, model.shape(inner.member), child))
        else:
            values[name] = _read(model, inner, child)
    for name in shape.required:
        if name not in values and not shape.members[name].xml_attribute:
            raise malformed(f"{node.tag} has no {shape.members[name].location_name or name}")
    return values


class _BoundedBuilder(ContentHandler):
    """Drops prefixes and attributes, and gives up on a document that would take much memory."""

    def __init__(self) -> None:
        super().__init__()
        self.tree = TreeBuilder()
        self._depth = 0
        self._elements = 0

    def startElement(self, name: str, attrs: object) -> None:  # noqa: N802
        self._depth += 1
        self._elements += 1
        if self._depth > MAX_NESTING:
            raise nested_too_deeply()
        if self._elements > MAX_ELEMENTS:
            raise malformed(f"it has more than {MAX_ELEMENTS:,} elements")
        self.tree.start(name.rpartition(":")[2], {})

    def endElement(self, name: str) -> None:  # noqa: N802
        self._depth -= 1
        self.tree.end(name.rpartition(":")[2])

    def characters(self, content: str) -> None:
        self.tree.data(content)
