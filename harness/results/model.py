"""The base classes of the models of `results.json`."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, protected_namespaces=())


class Measurements(Record):
    """A record whose numbers must be finite. JSON has no NaN or infinity, so results with one would not open again."""

    model_config = ConfigDict(allow_inf_nan=False)
