"""The formats that tables are written in."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Format:
    media_type: str
    extensions: tuple[str, ...]


FORMATS = {
    "csv": Format("text/csv", (".csv",)),
    "tsv": Format("text/tab-separated-values", (".tsv", ".tab", ".txt")),
    "csv.gz": Format("application/gzip", (".csv.gz",)),
    "tsv.gz": Format("application/x-tsv+gzip", (".tsv.gz", ".tab.gz", ".txt.gz")),
    "parquet": Format("application/vnd.apache.parquet", (".parquet", ".pq")),
    "arrow": Format("application/vnd.apache.arrow.file", (".arrow", ".feather", ".ipc")),
    "arrows": Format("application/vnd.apache.arrow.stream", (".arrows",)),
    "xlsx": Format("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", (".xlsx",)),
    "json": Format("application/json", (".json",)),
}
