"""Every setting. Each is also the environment variable FITLINE_<SETTING>."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from fitline.api_keys import ApiKey, parse_keys
from fitline.errors import InvalidError, quoted
from fitline.limits import Limits
from fitline.tables.external.roots import Reach, Roots


def _split(value: object) -> object:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def as_root_path(text: str) -> str:
    """A path prefix as `/one/two`, or empty. Nothing that passes can lead to another host, or needs escaping."""
    steps = text.strip("/").split("/") if text.strip("/") else []
    if text.startswith("//") or not all(re.fullmatch(r"(?!\.+\Z)[\w.~%@+=:-]+", step, re.ASCII) for step in steps):
        raise ValueError(f"{quoted(text)} is not a path such as /fitline")
    return "".join(f"/{step}" for step in steps)


def _default_data_dir() -> Path:
    try:
        return user_data_path("fitline", appauthor=False)
    except RuntimeError:  # The user has no home, which matters only if the folder is needed.
        return Path("~/.local/share/fitline")


def _has_known_home(path: Path) -> bool:
    try:
        return bool(path.expanduser())
    except RuntimeError:
        return False


CommaSeparated = Annotated[list[str], NoDecode, BeforeValidator(_split)]


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="FITLINE_", env_ignore_empty=True, allow_inf_nan=False)

    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8000, ge=0, le=65535)
    root_path: Annotated[str, AfterValidator(as_root_path)] = ""
    # Longer than proxies keep an idle connection, or they would send requests into one that is closing.
    keep_alive_seconds: PositiveInt = 620
    data_dir: Path = Field(default_factory=_default_data_dir)
    store: str | None = Field(None, repr=False)  # A database URL may hold a password.
    workers: PositiveInt = 1
    cores: PositiveInt | None = None  # `machine.cores` applies it.
    fit_processes: PositiveInt = 2
    request_processes: PositiveInt = 2
    api_key: SecretStr | None = None
    predict_key: SecretStr | None = None
    keys: Annotated[list[ApiKey], NoDecode] = []
    no_auth: bool = False
    allowed_origins: CommaSeparated = []
    allowed_hosts: CommaSeparated = []
    data_roots: CommaSeparated = []
    dask_scheduler: str | None = None
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"

    @classmethod
    def load(cls, **given: Any) -> Self:
        """The environment's settings, overridden by those given that are not None. A fault is told in one line."""
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            fault = error.errors()[0]
            where = f"FITLINE_{str(fault['loc'][0]).upper()}: " if fault["loc"] else ""
            raise InvalidError("invalid_setting", where + fault["msg"].removeprefix("Value error, ")) from None

    def limits(self) -> Limits:
        """The limits alone, which can go to other processes without the keys."""
        return Limits(**{name: getattr(self, name) for name in Limits.model_fields})

    def all_keys(self) -> list[ApiKey]:
        """Every key that the service accepts. With none, it asks for none."""
        own = [ApiKey("api_key", "admin", self.api_key)] if self.api_key else []
        own += [ApiKey("predict_key", "predict", self.predict_key)] if self.predict_key else []
        return own + self.keys

    def reach(self) -> Reach:
        return Reach(Roots.of(self.data_roots), self.dask_scheduler)

    @field_validator("port", mode="before")
    @classmethod
    def _ignore_service_link(cls, port: object) -> object:
        """Kubernetes gives every pod FITLINE_PORT=tcp://ADDRESS once a Service is named fitline, as Docker's links do.

        That is where to find the Service, and says nothing of where to listen.
        """
        is_link = isinstance(port, str) and re.match(r"(tcp|udp|sctp)://", port)
        return cls.model_fields["port"].default if is_link else port

    @field_validator("data_roots")
    @classmethod
    def _resolvable(cls, roots: list[str]) -> list[str]:
        try:
            return list(Roots.of(roots).addresses)
        except InvalidError as error:
            raise ValueError(error.detail) from None

    @field_validator("dask_scheduler")
    @classmethod
    def _usable_scheduler(cls, address: str | None) -> str | None:
        if address is not None and not re.fullmatch(r"(\w+://)?[\w.:\[\]-]+:\d+", address):
            raise ValueError("give an address such as tcp://scheduler:8786")
        if address is not None and find_spec("distributed") is None:
            raise ValueError("Dask is not installed; install fitline with its extra `dask`")
        return address

    @field_validator("api_key", "predict_key")
    @classmethod
    def _fit_in_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None and not re.fullmatch(r"[!-~]+", key.get_secret_value()):
            raise ValueError("a key is printable ASCII, without spaces or line breaks")
        return key

    @field_validator("keys", mode="before")
    @classmethod
    def _read_keys(cls, keys: object) -> object:
        return parse_keys(keys) if isinstance(keys, str) else keys

    @field_validator("allowed_origins")
    @classmethod
    def _spell_as_browsers_do(cls, origins: list[str]) -> list[str]:
        for origin in origins:
            if not re.fullmatch(r"\*|[a-zA-Z][\w+.-]*://[^/*\s]+/?", origin):
                raise ValueError(f"{quoted(origin)} is not an origin such as https://app.example.com")
        return [origin.lower().rstrip("/") for origin in origins]

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        if self.store == "memory" and self.workers > 1:
            raise ValueError("workers cannot share --store memory; leave out --store, or run one worker")
        if self.store != "memory" and not _has_known_home(self.data_dir):
            raise ValueError("this user has no home folder to keep data in; set FITLINE_DATA_DIR to a full path")
        admins = {key.secret for key in self.all_keys() if key.role == "admin"}
        if self.predict_key is not None and (not admins or self.predict_key in admins):
            raise ValueError("FITLINE_PREDICT_KEY restricts nothing unless FITLINE_API_KEY is set to another key")
        if len({key.secret for key in self.all_keys()}) < len(self.all_keys()):
            raise ValueError("a key in FITLINE_KEYS is given twice, so it would have two labels or roles")
        return self
