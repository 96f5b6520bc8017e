"""A model outside the service: as a summary to read, a document to import, an ONNX graph or a SQL expression."""
