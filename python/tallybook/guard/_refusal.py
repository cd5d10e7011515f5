from dataclasses import dataclass

from tallybook._convert import load_optional


@dataclass(frozen=True, slots=True)
class Refusal:
    """A guard's reason for saying no: a stable code, and a sentence for a person or a model."""

    code: str
    message: str

    def __str__(self) -> str:
        return self.message


def verdict(plain: object) -> Refusal | None:
    return load_optional(Refusal, plain)
