"""The service's settings. Each is also an environment variable, prefixed EBSHRINK_."""

from typing import Annotated, Literal

from pydantic import ByteSize, Field, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

MIB = 2**20
DEFAULT_PORT = 8000


class Settings(BaseSettings):
    # Compose files pass an unset variable on as an empty one.
    model_config = SettingsConfigDict(
        env_prefix="EBSHRINK_", env_ignore_empty=True, str_strip_whitespace=True, frozen=True
    )

    host: str = "127.0.0.1"
    port: int = Field(default=DEFAULT_PORT, ge=0, le=65535)
    root_path: str = Field(default="", pattern=r"^[\w./~-]*$")
    workers: PositiveInt = 1
    cores: PositiveInt | None = None
    api_key: SecretStr | None = Field(default=None, min_length=1)
    cors_origins: Annotated[list[str], NoDecode] = []
    log_level: Literal["info", "warning", "error"] = "info"

    max_body_size: ByteSize = Field(default=ByteSize(256 * MIB), gt=0)
    max_rows: PositiveInt = 5_000_000
    max_values: PositiveInt = 65_000_000
    max_groups: PositiveInt = 100_000
    max_components: PositiveInt = 2_000
    max_depth: int = Field(default=16, ge=1, le=100)

    max_queue: NonNegativeInt = 64
    memory_budget: ByteSize = Field(default=ByteSize(3072 * MIB), gt=0)
    deadline: PositiveFloat = 300

    @field_validator("port", mode="before")
    @classmethod
    def _not_a_link(cls, port: object) -> object:
        # Kubernetes gives every pod EBSHRINK_PORT=tcp://ADDRESS:PORT for a Service named ebshrink.
        return DEFAULT_PORT if str(port).startswith("tcp://") else port

    @field_validator("root_path")
    @classmethod
    def _one_leading_slash(cls, path: str) -> str:
        return f"/{path.strip('/')}".rstrip("/")

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _split(cls, origins: object) -> object:
        return origins.replace(",", " ").split() if isinstance(origins, str) else origins
