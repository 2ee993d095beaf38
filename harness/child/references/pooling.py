"""The reference for pooling models: it computes in Transformers the vectors with which vLLM's are compared.

It embeds, classifies or scores each text alone, as the model's files specify. `CannotExercise` means that the model
cannot be checked in this way, which is no failure of the device.
"""

from __future__ import annotations

import functools
import json
from pathlib import Path
from typing import Any

from ..exceptions import CannotExercise
from ..protocol.reference import PoolingQuestions, ReferenceJob
from ..protocol.requests import Pooling
from .language import load_config

# vLLM's name for each method in sentence-transformers' `1_Pooling/config.json`. That file has either a key such as
# `pooling_mode_cls_token`, or a value such as `cls` under `pooling_mode`.
_METHODS = {"cls_token": "CLS", "mean_tokens": "MEAN", "lasttoken": "LAST", "cls": "CLS", "mean": "MEAN"}
_SUPPORTED_MODULES = {"Transformer", "Pooling", "Normalize"}


class Pooler:
    def __init__(self, job: ReferenceJob) -> None:
        from transformers import AutoTokenizer

        self._job = job
        self._config = load_config(job)
        self._tokenizer = AutoTokenizer.from_pretrained(job.tokenizer, trust_remote_code=job.trust_remote_code)

    def vectors(self, questions: PoolingQuestions) -> list[list[list[float]]]:
        """For each request, the vector of each of its texts."""
        return [self._vectors(pooling, questions) for pooling in questions.poolings]

    def _vectors(self, pooling: Pooling, questions: PoolingQuestions) -> list[list[float]]:
        if pooling.task == "embed":
            return [self._embedding(text, questions).tolist() for text in pooling.texts]
        pairs = [(pooling.query, text) if pooling.task == "score" else (text,) for text in pooling.texts]
        logits = [self._classifier(**self._tokenizer(*pair, return_tensors="pt")).logits[0] for pair in pairs]
        return [self._activated(each).tolist() for each in logits]

    def _embedding(self, text: str, questions: PoolingQuestions) -> Any:
        states = self._encoder(**self._tokenizer(text, return_tensors="pt")).last_hidden_state[0]
        method = questions.asked_method or self._method_in_model_files() or questions.default_method
        by_method = {"CLS": states[0], "MEAN": states.mean(0), "LAST": states[-1]}
        if method not in by_method:
            raise CannotExercise(f"the reference supports only CLS, MEAN and LAST pooling, and not {method}")
        vector = by_method[method]
        # vLLM normalises unless a sentence-transformers model leaves that module out.
        return vector / vector.norm() if not self._modules or "Normalize" in self._modules else vector

    def _activated(self, logits: Any) -> Any:
        """Apply the activation function that the model's configuration specifies for its classifier."""
        import torch

        config = self._config
        if config.problem_type == "regression":
            return logits
        if config.problem_type == "multi_label_classification":
            return logits.sigmoid()
        activation = getattr(config, "sentence_transformers", {}).get("activation_fn")
        activation = activation or getattr(config, "sbert_ce_default_activation_function", None)
        if activation and not config.problem_type:
            return getattr(torch.nn, activation.rpartition(".")[2])()(logits)
        return logits.sigmoid() if len(logits) == 1 else logits.softmax(-1)

    def _method_in_model_files(self) -> str | None:
        if "Pooling" not in self._modules:
            return None
        pooling_config = json.loads(Path(self._job.model, self._modules["Pooling"], "config.json").read_bytes())
        chosen = [key.removeprefix("pooling_mode_") for key, value in pooling_config.items() if value is True]
        return next(
            (_METHODS[name] for name in (pooling_config.get("pooling_mode"), *chosen) if name in _METHODS), None
        )

    @functools.cached_property
    def _modules(self) -> dict[str, str]:
        """Each kind of sentence-transformers module that the model has, with its folder."""
        file = Path(self._job.model, "modules.json")
        listed = json.loads(file.read_bytes()) if file.exists() else []
        modules = {module["type"].rpartition(".")[2]: module["path"] for module in listed}
        if unknown := sorted(modules.keys() - _SUPPORTED_MODULES):
            raise CannotExercise(
                f"the reference does not support the model's sentence-transformers module {unknown[0]}"
            )
        return modules

    @functools.cached_property
    def _encoder(self) -> Any:
        from transformers import AutoModel

        return self._load(AutoModel)

    @functools.cached_property
    def _classifier(self) -> Any:
        from transformers import AutoModelForSequenceClassification

        return self._load(AutoModelForSequenceClassification)

    def _load(self, auto_class: Any) -> Any:
        job = self._job
        model = auto_class.from_pretrained(job.model, config=self._config, trust_remote_code=job.trust_remote_code)
        return model.float().eval().requires_grad_(False)
