"""Limits on size and rate. Each is a setting, and each refusal names it."""

from pydantic import BaseModel, PositiveFloat, PositiveInt

MIB = 1 << 20
GIB = 1 << 30


class Limits(BaseModel):
    max_head_bytes: PositiveInt = 64 * 1024
    max_head_seconds: PositiveFloat = 10
    max_body_bytes: PositiveInt = 16 * GIB
    max_document_bytes: PositiveInt = 256 * MIB
    max_options_bytes: PositiveInt = 2 * MIB
    max_decompressed_bytes: PositiveInt = 32 * GIB
    max_batch_bytes: PositiveInt = 2 * GIB
    max_answer_bytes: PositiveInt = 16 * GIB
    max_buffered_bytes: PositiveInt = 768 * MIB
    max_absent_cells: PositiveInt = 10_000_000
    max_rows: PositiveInt = 1_000_000_000
    max_columns: PositiveInt = 20_000
    max_json_depth: PositiveInt = 32
    max_synthetic_cells: PositiveInt = 500_000_000
    max_degree: PositiveInt = 30
    max_coefficients: PositiveInt = 6_000
    max_folds: PositiveInt = 1_000
    max_fit_bytes: PositiveInt = 8 * GIB
    max_served_bytes: PositiveInt = 3 * GIB
    max_epochs: PositiveInt = 10_000_000
    max_wait_seconds: PositiveFloat = 3_600
    max_silence_seconds: PositiveFloat = 300
    max_page_cells: PositiveInt = 10_000_000
    max_queue_seconds: PositiveFloat = 300
    max_queued_requests: PositiveInt = 500
    max_queued_jobs: PositiveInt = 1_000
    max_event_streams: PositiveInt = 500

    def describe(self, name: str) -> str:
        """The words with which a refusal names a limit, such as `the limit of 30 (FITLINE_MAX_DEGREE)`."""
        return f"the limit of {getattr(self, name):,.0f} (FITLINE_{name.upper()})"
