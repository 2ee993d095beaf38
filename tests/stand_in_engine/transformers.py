"""A stand-in tokenizer for the stand-in engine beside it."""


class AutoTokenizer:
    @classmethod
    def from_pretrained(cls, *_, **__):
        return cls()

    def encode(self, text, **_):
        return list(text.encode()[:1500])

    def decode(self, tokens, **_):
        return bytes(tokens).decode("latin-1")
