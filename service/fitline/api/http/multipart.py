"""The field `file` of a multipart form, as a stream. Starlette's parser would copy it to a file of its own first."""

from collections.abc import AsyncIterator

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from fitline.errors import InvalidError, quoted

Chunk = bytes | memoryview


class FileField:
    """Takes a form's chunks and gives those of its file. `media_type` is the file's, once its headers have passed."""

    def __init__(self, content_type: str) -> None:
        self.media_type: str | None = None
        self._boundary = parse_options_header(content_type)[1].get(b"boundary")
        self._name = bytearray()
        self._value = bytearray()
        self._headers: dict[str, str] = {}
        self._data: list[Chunk] = []
        self._found = False
        self._complete = False

    async def unwrap(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[Chunk]:
        if not self._boundary:
            raise _malformed("its Content-Type names no boundary")
        try:
            parser = self._parser(self._boundary)
            async for chunk in chunks:
                parser.write(chunk)
                for data in self._data:
                    yield data
                self._data.clear()
        except FormParserError as error:
            raise _malformed(str(error)[:100]) from None
        if not self._found:
            raise _malformed("it has no field `file`")
        if not self._complete:
            raise _malformed("it is cut short")

    def _parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, start, end: self._name.extend(data[start:end]),
                "on_header_value": lambda data, start, end: self._value.extend(data[start:end]),
                "on_header_end": self._end_header,
                "on_headers_finished": self._begin_part,
                "on_part_data": lambda data, start, end: self._data.append(memoryview(data)[start:end]),
                "on_end": self._end,
            },
        )

    def _end_header(self) -> None:
        self._headers[self._name.decode("latin-1").lower()] = self._value.decode("latin-1")
        self._name.clear()
        self._value.clear()

    def _begin_part(self) -> None:
        name = parse_options_header(self._headers.pop("content-disposition", None))[1].get(b"name", b"")
        if name != b"file":
            detail = "The table goes in field `file`, and options in the query string."
            raise InvalidError("invalid_request", f"Unknown form field {quoted(name.decode('latin-1'))}. {detail}")
        if self._found:
            raise InvalidError("invalid_request", "The form has field `file` twice. Send one table at a time.")
        self._found = True
        self.media_type = self._headers.get("content-type")

    def _end(self) -> None:
        self._complete = True


def _malformed(why: str) -> InvalidError:
    return InvalidError("malformed_body", f"The form cannot be read: {why}.")
