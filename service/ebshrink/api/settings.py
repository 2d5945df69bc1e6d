"""The service's settings. Each is also an environment variable, prefixed EBSHRINK_."""

from typing import Annotated, Literal

from pydantic import ByteSize, Field, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

MIB = 2**20


class Settings(BaseSettings):
    # Compose files pass an unset variable on as an empty one.
    model_config = SettingsConfigDict(
        env_prefix="EBSHRINK_", env_ignore_empty=True, str_strip_whitespace=True, frozen=True
    )

    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    workers: PositiveInt = 1
    cores: PositiveInt | None = None
    api_key: SecretStr | None = Field(default=None, min_length=1)
    cors_origins: Annotated[list[str], NoDecode] = []
    log_level: Literal["info", "warning", "error"] = "info"

    max_body_size: ByteSize = Field(default=ByteSize(256 * MIB), gt=0)
    max_rows: PositiveInt = 5_000_000
    max_values: PositiveInt = 50_000_000
    max_groups: PositiveInt = 100_000
    max_components: PositiveInt = 2_000
    max_depth: int = Field(default=16, ge=1, le=100)

    max_queue: NonNegativeInt = 64
    memory_budget: ByteSize = Field(default=ByteSize(2048 * MIB), gt=0)
    deadline: PositiveFloat = 300

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _split(cls, origins: object) -> object:
        return origins.replace(",", " ").split() if isinstance(origins, str) else origins
