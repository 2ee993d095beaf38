"""Writes the files of `vllm-matrix init --discover` from what a vLLM platform declares about itself.

`harness.run.planning.discovery` asks the platform, and returns a `platform.DiscoveredPlatform`. From that, `matrices`
designs matrices that test each declaration, `graphs` predicts what vLLM will do with each graph mode, and `yaml_text`
writes the result as commented YAML.

A *matrix* is a YAML file that describes tests. A *declaration* is a claim in the platform's code, such as that it
supports graphs.
"""
