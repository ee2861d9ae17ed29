"""JSON label files, checked against a model of their format."""

import json
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from lusdata.errors import LusError
from lusdata.labels.files import LabelFile

Model = TypeVar("Model", bound=BaseModel)


def load_json(file: LabelFile) -> object:
    try:
        return json.loads(file.read())
    except (ValueError, RecursionError) as error:
        raise LusError(f"{file} is not valid JSON: {error}.") from error


def validated(model: type[Model], document: object, file: LabelFile, format_name: str) -> Model:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        place = ".".join(map(str, fault["loc"][:3]))
        raise LusError(f"{file} is not valid {format_name}. At `{place}`: {fault['msg'].lower()}.") from error
