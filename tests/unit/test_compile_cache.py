"""When an engine may start from the files that the last one compiled."""

import contextlib

from harness.run.reuse import compile_cache


@contextlib.contextmanager
def clean_engine(tmp_path):
    with compile_cache.persistent(tmp_path / "caches", "key", tmp_path) as cache:
        yield cache
        (cache.folder / "inductor").mkdir(exist_ok=True)
        (cache.folder / "inductor/kernel").touch()
        cache.mark_complete()


def test_a_cache_that_is_dropped_while_the_next_engine_runs_is_emptied_once(tmp_path):
    with clean_engine(tmp_path) as first:
        assert not first.warm
    with clean_engine(tmp_path) as second:
        assert second.warm
        compile_cache.drop(first.folder)
    with clean_engine(tmp_path) as third:
        assert (third.warm, (third.folder / "inductor/kernel").exists()) == (False, False)
    with clean_engine(tmp_path) as fourth:
        assert fourth.warm


def test_the_mark_of_a_dropped_cache_is_not_compiled_code(tmp_path):
    (tmp_path / "key").mkdir()
    compile_cache.drop(tmp_path / "key")
    with compile_cache.persistent(tmp_path, "key", tmp_path, as_left=True) as cache:
        assert not cache.warm
