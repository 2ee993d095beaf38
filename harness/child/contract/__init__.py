"""The stubs and named values of a contract case."""
