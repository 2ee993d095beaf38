"""Models in Transformers, in float32 on the host, that say what an engine should have given."""
