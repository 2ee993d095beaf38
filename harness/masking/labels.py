"""An axis's labels without their secrets. A label goes into ids, and so into file names and every report."""

from __future__ import annotations

import os
from collections import defaultdict
from typing import Any

from harness.masking.finding import STAND_IN, is_secret, secrets_in, secrets_of_matrix
from harness.masking.mask import MASK, Mask


def mask_of_matrix(file: Any) -> Mask:
    """For whatever is said of a matrix file, given its data."""
    return Mask([*secrets_in(os.environ), *secrets_of_matrix(file)])


class HiddenLabels:
    """Numbers the secrets on each axis. A digest would give a short one away, and change when a token is renewed."""

    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)

    def of_value(self, axis: str, text: str) -> str:
        """For an axis that is a list, whose name is that of an engine argument."""
        return self._numbered(axis, text, MASK) if is_secret(axis, text) else self.of_word(axis, text)

    def of_word(self, axis: str, text: str) -> str:
        # A secret that the label itself gives, as in a URL, is no part of it by chance however short it is.
        masked = self._mask.name(Mask(secrets_in(text)).text(text))
        is_hidden_already = STAND_IN.sub(MASK, text) == masked
        return text if masked == text or is_hidden_already else self._numbered(axis, text, masked)

    def _numbered(self, axis: str, text: str, masked: str) -> str:
        numbers = self._numbers[axis]
        return masked.replace(MASK, f"hidden-{numbers.setdefault(text, len(numbers) + 1)}")
