"""Keeps secrets out of axis labels.

A matrix is a YAML file whose axes list values to combine, and each combination is one test, called a case. A label is
the name of one value on an axis. It is part of a case's id, and so appears in file names and every report.
"""

from __future__ import annotations

import os
from collections import defaultdict
from typing import Any

from harness.masking.detection import PLACEHOLDER, is_secret, secrets_in, secrets_of_matrix
from harness.masking.mask import MASK, Mask


def mask_of_matrix(file: Any) -> Mask:
    """A mask for the secrets in the environment variables and in `file`, which is a matrix's parsed YAML."""
    return Mask([*secrets_in(os.environ), *secrets_of_matrix(file)])


class HiddenLabels:
    """Replaces the secrets on each axis with `hidden-1`, `hidden-2` and so on, in the order in which they come.

    A number is better than a hash here. A short secret could be guessed from its hash, and a renewed token would change
    the case's id.
    """

    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)

    def of_value(self, axis: str, text: str) -> str:
        """The label for one value, if its axis is a YAML list of values and not a mapping from labels to settings.

        Such an axis is named after a vLLM engine argument. If that name is like `hf_token`, the whole value is hidden.
        """
        return self._numbered(axis, text, MASK) if is_secret(axis, text) else self.of_text(axis, text)

    def of_text(self, axis: str, text: str) -> str:
        """The label for any text, whatever the name of its axis."""
        # `Mask.name` ignores short secrets, which may be in a label by chance. A secret that the label's format shows,
        # like the password in a URL, is not there by chance, so it is masked first.
        masked = self._mask.name(Mask(secrets_in(text)).text(text))
        is_hidden_already = PLACEHOLDER.sub(MASK, text) == masked
        return text if masked == text or is_hidden_already else self._numbered(axis, text, masked)

    def _numbered(self, axis: str, text: str, masked: str) -> str:
        numbers = self._numbers[axis]
        return masked.replace(MASK, f"hidden-{numbers.setdefault(text, len(numbers) + 1)}")
