"""Finds a machine's accelerators, shares them between cases, and checks their memory.

A *case* is one test from a *matrix*, the YAML file that describes the tests. A *device* is a kind of hardware, such as
`cuda`. A *unit* is one card, die or slice of a card that a case can have to itself.

What a device is:

- `protocol.py` defines `Device`, and `registry.py` finds one by its name.
- `cpu.py`, `cuda.py`, `rocm.py`, `xpu.py`, `npu.py`, `mlu.py` and `vacc.py` are the built-in devices. `declared.py`
  makes a device from a matrix's `devices:` block.
- `accelerator.py` and `torch_backed.py` are their base classes. These list units with `survey.py`, apply
  `CUDA_VISIBLE_DEVICES` and the like with `visibility.py`, and notice a card that has no driver with `hardware.py`.
- `errors.py` classifies a runtime's error messages, and `tuning.py` names its environment variables.

What happens around a case, as directed by `harness.run.reserving`:

- `lease.py` locks the case's units.
- `gate.py` waits for free memory before the case, and looks for a leak after it, with the arithmetic in `leaks.py`.
- `presence.py` finds out whether a unit has disappeared.
- `amounts.py` formats memory figures for the messages of all these.
"""
