"""Run reinforcement-learning experiments against simulators. docs/api.md names the public API.

`__init__.pyi` lists the names. Each is imported when it is first used, so that `--help` and worker
processes do not wait for libraries that they do not need.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
